//! Enough of the shell's grammar to find the commands in an example, without running a shell.

/// Commands joined by `|`, each as its words.
pub(super) type Pipeline = Vec<Vec<String>>;

/// Redirections, leading assignments and `sudo` are dropped. Variables stay as they are written.
pub(super) fn pipelines(script: &str) -> Vec<Pipeline> {
    let (mut all, mut pipeline, mut command) = (Vec::new(), Vec::new(), Vec::<String>::new());
    let mut tokens = tokens(script).into_iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Word(word) if command.is_empty() && (word == "sudo" || word.contains('=')) => {}
            Token::Word(word) => command.push(word),
            Token::Operator('<' | '>') => drop(tokens.next()),
            Token::Operator(_) if command.is_empty() => {}
            Token::Operator(operator) => {
                pipeline.push(std::mem::take(&mut command));
                if operator != '|' {
                    all.push(std::mem::take(&mut pipeline));
                }
            }
        }
    }
    all
}

enum Token {
    Word(String),
    Operator(char),
}

fn tokens(script: &str) -> Vec<Token> {
    let script = script.replace("\\\n", " ").replace("||", ";") + "\n";
    let (mut tokens, mut word, mut chars) = (Vec::new(), None::<String>, script.chars());
    while let Some(c) = chars.next() {
        match c {
            '\'' | '"' => {
                let quoted = chars.by_ref().take_while(|next| *next != c);
                word.get_or_insert_default().extend(quoted);
            }
            '#' if word.is_none() => {
                chars.find(|next| *next == '\n');
                tokens.push(Token::Operator('\n'));
            }
            ' ' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => {
                tokens.extend(word.take().map(Token::Word));
                tokens.extend((c != ' ').then_some(Token::Operator(c)));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    tokens
}

#[test]
fn an_example_is_split_as_a_shell_would() {
    let found = pipelines("A=1 sudo a 'b |' \"\" \\\n c >d |\n e # f\ng && h");
    assert_eq!(
        found,
        [
            vec![vec!["a", "b |", "", "c"], vec!["e"]],
            vec![vec!["g"]],
            vec![vec!["h"]]
        ]
    );
}
