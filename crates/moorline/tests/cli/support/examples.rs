//! The manual's example files, and the forms in which people save them.

/// The first block in this language on a page under `docs/`.
pub(crate) fn example_in(page: &str, language: &str) -> String {
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let (_, rest) = text.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// As it is; then as Windows saves it, in UTF-8 and in UTF-16.
pub(crate) fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), windows.into(), utf16]
}
