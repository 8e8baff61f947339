//! The archives in a lab's `images`, which every node imports in the order of their names.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use crate::folder::Folder;

/// Makes the directory, with the image of every pod's sandbox in it.
pub(super) fn prepare(folder: &Folder) -> Result<()> {
    let directory = folder.join("images");
    fs::create_dir(&directory)?;
    // The nodes' users must read these. The lab's folder keeps everyone else out.
    fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
    add(folder, |out| Ok(fs::write(out, plimsoll_image::pause()?.archive)?)).map(drop)
}

/// Returns the new archive's name.
pub(crate) fn store(folder: &Folder, file: &Path, tag: Option<&str>) -> Result<String> {
    add(folder, |out| match tag {
        Some(tag) => Ok(fs::write(out, plimsoll_image::wrap(file, tag)?.archive)?),
        None => plimsoll_image::unpack(file, out),
    })
}

fn add(folder: &Folder, write: impl FnOnce(&Path) -> Result<()>) -> Result<String> {
    let draft = tempfile::NamedTempFile::new_in(folder.path())?;
    write(draft.path())?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    // A later image takes the tag from an earlier one.
    let name = format!("{:020}.tar", jiff::Timestamp::now().as_nanosecond());
    draft.persist(folder.join("images").join(&name))?;
    Ok(name)
}
