//! The fields of strict CSV. The `csv` crate accepts stray quotes, which here are errors.

/// Gives `None` if a quote stands anywhere but around a whole field.
pub(crate) fn fields(text: &str) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(['\r', '\n']);
        if rest.is_empty() {
            return Some(fields);
        }
        loop {
            let (field, after) = field(rest)?;
            fields.push(field);
            rest = after.strip_prefix(',').unwrap_or(after);
            match after.chars().next() {
                Some(',') => {}
                None | Some('\r' | '\n') => break,
                Some(_) => return None,
            }
        }
    }
}

fn field(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (field, after) =
            text.split_at_checked(text.find([',', '"', '\r', '\n']).unwrap_or(text.len()))?;
        return Some((field.to_owned(), after));
    };
    let mut field = String::new();
    loop {
        let (piece, after) = rest.split_once('"')?;
        field.push_str(piece);
        let Some(after_doubled_quote) = after.strip_prefix('"') else {
            return Some((field, after));
        };
        field.push('"');
        rest = after_doubled_quote;
    }
}
