//! Image names, by the grammar of <https://github.com/distribution/reference>.

use anyhow::{Result, ensure};

const DOCKER_HUB: &str = "docker.io";

/// The full name that a kubelet asks its runtime for: `web` is `docker.io/library/web:latest`.
pub fn normalise(reference: &str) -> Result<String> {
    let (name, tag) = reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((reference, "latest"));
    let (domain, path) = match name.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (first, path),
        _ => (DOCKER_HUB, name),
    };
    let library = if domain == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
    let name = format!("{domain}/{library}{path}");
    ensure!(
        name.len() <= 255 && is_domain(domain) && path.split('/').all(is_component) && is_tag(tag),
        "`{reference}` is not an image name; write it in lower case and with no digest, as in web or example.com/web:1.0"
    );
    Ok(format!("{name}:{tag}"))
}

fn is_domain(domain: &str) -> bool {
    let (host, port) = domain.split_once(':').unwrap_or((domain, "0"));
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
    };
    host.split('.').all(is_label) && !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_component(component: &str) -> bool {
    let is_letter = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_separator = |it: &str| matches!(it, "." | "_" | "__") || it.bytes().all(|byte| byte == b'-');
    component.starts_with(is_letter) && component.ends_with(is_letter) && component.split(is_letter).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    tag.len() <= 128 && tag.starts_with(is_word) && tag.chars().all(|it| is_word(it) || matches!(it, '.' | '-'))
}
