//! Reads a path from left to right. Quotes know no escapes.

pub(super) struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    pub(super) fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.rest
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    pub(super) fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start();
    }

    pub(super) fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .rest
            .split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// The inside of a quoted string, if one starts here.
    pub(super) fn quoted(&mut self) -> Result<Option<&'a str>, String> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(None);
        };
        let (inside, rest) = self
            .rest
            .split_once(quote)
            .ok_or_else(|| format!("has an unclosed {quote}"))?;
        self.rest = rest;
        Ok(Some(inside))
    }

    /// Everything up to the bracket that closes the one just read.
    pub(super) fn until_closing(&mut self, open: char, close: char) -> Result<&'a str, String> {
        let (mut depth, mut quote) = (1usize, None);
        let inside = self.take_while(|c| {
            match quote {
                Some(opening) => quote = (c != opening).then_some(opening),
                None if c == '\'' || c == '"' => quote = Some(c),
                None if c == open => depth += 1,
                None if c == close => depth -= 1,
                None => {}
            }
            depth > 0
        });
        self.rest = self
            .rest
            .strip_prefix(close)
            .ok_or_else(|| format!("has an unclosed `{open}`"))?;
        Ok(inside)
    }
}

/// The inside of `text`, if it is exactly one quoted string.
pub(super) fn unquote(text: &str) -> Option<&str> {
    let mut scanner = Scanner::new(text);
    scanner
        .quoted()
        .ok()
        .flatten()
        .filter(|_| scanner.is_done())
}
