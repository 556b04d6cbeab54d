//! The manual's example files and commands, and the forms in which people save files.

fn text_of(page: &str) -> String {
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// The code blocks in this language.
pub(crate) fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Each line of a page's `sh` blocks, without `sudo` or a comment. The caller says how many there
/// are, so a new one is not overlooked.
#[track_caller]
pub(crate) fn commands_in<const N: usize>(page: &str) -> [String; N] {
    let commands: Vec<_> = blocks(&text_of(page), "sh")
        .flat_map(str::lines)
        .map(|line| line.split(" # ").next().unwrap().trim_end())
        .map(|line| line.trim_start_matches("sudo ").to_owned())
        .collect();
    commands.try_into().expect("the number of commands changed")
}

/// The first block in this language on a page under `docs/`.
pub(crate) fn example_in(page: &str, language: &str) -> String {
    blocks(&text_of(page), language).next().unwrap().to_owned()
}

/// As it is; then as Windows saves it, in UTF-8 and in UTF-16.
pub(crate) fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), windows.into(), utf16]
}
