//! Which operating systems, and which builds of Windows, a pod can run on.

use std::fmt;

use crate::{Labels, OS_LABEL, PodSpec, WINDOWS_BUILD_LABEL};

pub const LINUX: &str = "linux";
pub const WINDOWS: &str = "windows";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowsServer {
    V2019,
    V2022,
    V2025,
}

impl WindowsServer {
    pub const ALL: [Self; 3] = [Self::V2019, Self::V2022, Self::V2025];

    pub fn year(self) -> &'static str {
        ["2019", "2022", "2025"][self as usize]
    }

    /// As [`WINDOWS_BUILD_LABEL`] has it.
    pub fn build(self) -> &'static str {
        ["10.0.17763", "10.0.20348", "10.0.26100"][self as usize]
    }

    pub fn of_node(labels: &Labels) -> Option<Self> {
        let build = labels.get(WINDOWS_BUILD_LABEL)?;
        Self::ALL.into_iter().find(|it| it.build() == build)
    }

    pub fn runs(self, image: Self, has_hyper_v: bool) -> bool {
        image == self || image < self && (has_hyper_v || image >= Self::V2022)
    }
}

impl fmt::Display for WindowsServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Windows Server {}", self.year())
    }
}

/// What a pod says of the nodes that can run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform<'a> {
    /// `spec.os`, or else Windows for a HostProcess pod or an image that is built for it.
    pub os: Option<&'a str>,
    /// `os` rests on a bare `1809` in a tag, which may be only a build number. It counts only among Windows nodes.
    pub is_guess: bool,
    /// By [`WindowsServer`].
    rules_out: [bool; 3],
}

impl Platform<'_> {
    pub fn runs_on(&self, host: WindowsServer) -> bool {
        !self.rules_out[host as usize]
    }

    /// Oldest first.
    pub fn hosts(&self) -> Vec<WindowsServer> {
        WindowsServer::ALL.into_iter().filter(|host| self.runs_on(*host)).collect()
    }

    /// Whether the labels show that the node cannot run the pod. A guess at the system shows nothing.
    pub fn rules_out(&self, node: &Labels) -> bool {
        self.os.filter(|_| !self.is_guess).zip(node.get(OS_LABEL)).is_some_and(|(own, nodes)| own != nodes)
            || WindowsServer::of_node(node).is_some_and(|host| !self.runs_on(host))
    }
}

impl PodSpec {
    pub fn platform(&self) -> Platform<'_> {
        let os = self.os.as_deref().or(self.host_process.then_some(WINDOWS));
        let mut platform = Platform { os, is_guess: false, rules_out: [false; 3] };
        if self.host_process {
            return platform;
        }
        let mut is_sure = self.os.is_some();
        for (image, is_plain) in self.all_containers().filter_map(|it| windows_server_of_image(&it.image)) {
            let stated = self.os.as_ref().or(self.node_selector.get(OS_LABEL));
            if !is_plain && stated.is_some_and(|os| os != WINDOWS) {
                continue;
            }
            is_sure |= is_plain;
            (platform.os, platform.is_guess) = (platform.os.or(Some(WINDOWS)), !is_sure);
            for host in WindowsServer::ALL {
                platform.rules_out[host as usize] |= !host.runs(image, self.has_hyper_v());
            }
        }
        platform
    }

    /// The isolation is up to each node's runtime, so the class's name is the only hint that a cluster has.
    fn has_hyper_v(&self) -> bool {
        self.runtime_class_name.as_ref().is_some_and(|name| name.contains("hyperv") || name.contains("hyper-v"))
    }
}

/// The repository, and the tag if there is one.
pub fn split_image(image: &str) -> (&str, &str) {
    let name = image.split_once('@').map_or(image, |(name, _)| name);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""))
}

/// The build that a word of the tag names, and whether the image is surely for Windows.
pub fn windows_server_of_image(image: &str) -> Option<(WindowsServer, bool)> {
    let (name, tag) = split_image(image);
    let mut builds = tag.split(['-', '_']).filter_map(|word| match word {
        "ltsc2019" => Some((WindowsServer::V2019, true)),
        "ltsc2022" => Some((WindowsServer::V2022, true)),
        "ltsc2025" => Some((WindowsServer::V2025, true)),
        "1809" => Some((
            WindowsServer::V2019,
            ["windows", "nanoserver", "servercore"].iter().any(|it| name.contains(it) || tag.contains(it)),
        )),
        _ => None,
    });
    // A tag that names several is a list of variants.
    let first = builds.next()?;
    builds.try_fold(first, |(build, is_plain), other| (other.0 == build).then_some((build, is_plain || other.1)))
}

#[cfg(test)]
mod tests {
    use super::WindowsServer::*;
    use super::*;
    use crate::Container;

    fn with_images(images: &[&str]) -> PodSpec {
        let container = |image: &&str| Container { image: (*image).into(), ..Container::default() };
        PodSpec { containers: images.iter().map(container).collect(), ..PodSpec::default() }
    }

    fn hosts(spec: &PodSpec) -> Vec<WindowsServer> {
        spec.platform().hosts()
    }

    #[test]
    fn only_a_whole_word_of_the_tag_names_a_build() {
        for (image, named) in [
            ("mcr.microsoft.com/windows/servercore:ltsc2022", Some((V2022, true))),
            ("iis:windowsservercore-ltsc2019@sha256:1809", Some((V2019, true))),
            ("dotnet/runtime:8.0-nanoserver-1809", Some((V2019, true))),
            ("host:5000/app:1.2_ltsc2025-amd64", Some((V2025, true))),
            ("app:1809", Some((V2019, false))),
            ("app:ltsc2019-ltsc2022", None),
            ("host:1809/app", None),
            ("ltsc2019/app:1", None),
            ("app:7.5.1809", None),
            ("app:18090", None),
            ("app@sha256:1809", None),
        ] {
            assert_eq!(windows_server_of_image(image), named, "{image}");
        }
    }

    #[test]
    fn a_host_must_run_every_image() {
        assert_eq!(hosts(&with_images(&["a:ltsc2019", "b"])), [V2019]);
        assert_eq!(hosts(&with_images(&["a:ltsc2022"])), [V2022, V2025]);
        assert_eq!(hosts(&with_images(&["a:ltsc2022", "b:ltsc2025"])), [V2025]);
        assert_eq!(hosts(&with_images(&["a:ltsc2019", "b:ltsc2022"])), []);
    }

    #[test]
    fn hyper_v_runs_older_images_and_a_host_process_any() {
        let hyper_v =
            |image| PodSpec { runtime_class_name: Some("runhcs-wcow-hypervisor".into()), ..with_images(&[image]) };
        assert_eq!(hosts(&hyper_v("a:ltsc2019")), WindowsServer::ALL);
        assert_eq!(hosts(&hyper_v("a:ltsc2022")), [V2022, V2025]);
        let host_process = PodSpec { host_process: true, ..with_images(&["a:ltsc2019"]) };
        assert_eq!((hosts(&host_process).len(), host_process.platform().os), (3, Some(WINDOWS)));
    }

    #[test]
    fn a_bare_1809_yields_to_a_pod_that_asks_for_linux() {
        let mut spec = with_images(&["app:1809"]);
        assert_eq!((spec.platform().os, spec.platform().is_guess), (Some(WINDOWS), true));
        spec.node_selector = Labels::from_iter([(OS_LABEL, LINUX)]);
        assert_eq!(spec.platform().os, None);
    }
}
