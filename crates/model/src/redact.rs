//! Keeps secrets on a command line or a line of source code out of captures, which people share and commit.
//!
//! This is best effort, since nothing marks a secret for certain. A word with nothing to hide is kept exactly.
//!
//! A command is a list of words, in which one word can make the next a secret. A word may be JSON, a shell string that
//! splits into more words, or fields such as `a=1,token=x`. So the functions for these forms call each other.

use serde_json::Value;

const HIDDEN: &str = "<redacted>";
/// Shell strings, JSON and assignments can lie inside each other. What lies deeper than this is hidden whole.
const MAX_DEPTH: u32 = 16;

/// A name that ends in one of these is a secret's, as in `PGPASSWORD` and `accessToken`.
const SECRET_ENDINGS: &str = "token secret secrets secret_key_base sshpass password passwd passphrase credential credentials authorization cookie \
    apikey accesskey secretkey privatekey";
/// Too many other words end in these, so they name a secret only if they stand apart, as in `--api-key` and `apiKey`.
const SECRET_WORDS: &str = "key auth";
/// These words must stand apart and also follow another word, as in `DB_PASS`, since `--pass` and `PWD` mean something else.
const SECRET_LAST_WORDS: &str = "pass pwd pw";
/// How the tokens of some well-known services begin.
const TOKEN_PREFIXES: &str = "hf_ ghp_ gho_ ghs_ github_pat_ glpat- sk- xoxb- xoxp- AKIA";
const LEAST_TOKEN_LENGTH: usize = 20;

/// Replaces the values of arguments such as `--api-key X`, `--token=X` and `HF_TOKEN=X`.
pub fn redact_secrets(command: impl IntoIterator<Item = String>) -> Vec<String> {
    redact_words(&Vec::from_iter(command), 0)
}

/// Replaces the secrets in a line of code, such as the strings in `login(token="X")` and `{"api_key": "X"}`.
///
/// Only strings and comments can hold one. So `next_token = logits.argmax()` stays as it is.
pub fn redact_source_line(line: &str) -> String {
    let mut kept = String::new();
    let mut rest = line;
    // Whether the last name, in the code or in a string of its own, was a secret's.
    let mut follows_secret_name = false;
    let mut secret_value = SecretValue::default();
    while let Some(start) = start_of_string_or_comment(rest) {
        let (code, tail) = rest.split_at(start);
        kept += code;
        let Some((quote, content, after)) = split_string(tail) else {
            return kept + &redact_shell_string(tail, 0);
        };
        follows_secret_name = last_name_in(code).map_or(follows_secret_name, names_a_secret);
        let is_a_key = after.trim_start().starts_with(':') && !code.contains('=');
        secret_value.pass_over(code);
        let is_in_secret_value = secret_value.depth.is_some() && !code.ends_with('[');
        let is_a_secret =
            (follows_secret_name || is_in_secret_value) && !content.is_empty() && !is_a_key;
        let shown = if is_a_secret { HIDDEN.to_owned() } else { redact_word(content, 0) };
        kept += &format!(
            "{quote}{shown}{}",
            &tail[quote.len() + content.len()..tail.len() - after.len()]
        );
        follows_secret_name = is_one_name(content) && names_a_secret(content);
        rest = after;
    }
    kept + rest
}

/// Follows an expression that is assigned to a secret's name, as in `api_key = getenv("NAME", "X")`.
#[derive(Default)]
struct SecretValue {
    /// How many brackets are open within the expression. `None` outside one.
    depth: Option<u32>,
}

impl SecretValue {
    fn pass_over(&mut self, code: &str) {
        for (at, character) in code.char_indices() {
            self.depth = match (character, self.depth) {
                ('=', None) => last_name_in(&code[..at]).is_some_and(names_a_secret).then_some(0),
                ('(' | '[' | '{', Some(depth)) => Some(depth + 1),
                (')' | ']' | '}', Some(depth)) => depth.checked_sub(1),
                (',' | ';', Some(0)) => None,
                (_, unchanged) => unchanged,
            };
        }
    }
}

fn start_of_string_or_comment(code: &str) -> Option<usize> {
    [code.find(['"', '\'']), code.find('#'), code.find("//"), code.find("/*")]
        .into_iter()
        .flatten()
        .min()
}

/// The opening quote, the content and what follows the closing quote. A string may go on past the end of the line.
fn split_string(text: &str) -> Option<(&str, &str, &str)> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))?;
    let inside = &text[quote.len()..];
    let mut ends = inside.match_indices(quote).map(|(at, _)| at);
    Some(match ends.find(|&at| !inside[..at].replace("\\\\", "").ends_with('\\')) {
        Some(end) => (quote, &inside[..end], &inside[end + quote.len()..]),
        None => (quote, inside, ""),
    })
}

/// The name that says what a string after this code is for. A string's own prefix, a type and an index are passed over.
fn last_name_in(code: &str) -> Option<&str> {
    const PASSED_OVER: [&str; 11] =
        ["b", "f", "r", "u", "rb", "br", "L", "R", "str", "string", "String"];
    let mut names = code.rsplit(|it: char| !it.is_alphanumeric() && it != '_');
    names.find(|name| {
        !name.is_empty() && !PASSED_OVER.contains(name) && name.parse::<u32>().is_err()
    })
}

/// The program's name alone. A process that renames itself may put its whole command line in the first word.
pub fn without_arguments(command: &[String]) -> Vec<String> {
    let path = command.first().and_then(|first| first.split_whitespace().next());
    path.and_then(|path| path.rsplit('/').next()).map(String::from).into_iter().collect()
}

fn redact_words(words: &[String], depth: u32) -> Vec<String> {
    let previous_words = [""].into_iter().chain(words.iter().map(String::as_str));
    words
        .iter()
        .zip(previous_words)
        .map(|(word, previous)| redact_after(previous, word, depth))
        .collect()
}

fn redact_after(previous: &str, word: &str, depth: u32) -> String {
    // In `Authorization: Bearer X` the secret is the third word, and in `--use-auth --next` there is none.
    if announces_a_secret(previous) && !is_an_auth_scheme(word) && !word.starts_with("--") {
        return HIDDEN.to_owned();
    }
    // `--user me:X` holds a password, and `--user 1000:1000` does not.
    if (["-u", "--user"].contains(&previous) || word.starts_with("--user="))
        && let Some((user, _)) = word.split_once(':')
        && user.trim_start_matches("--user=").parse::<u32>().is_err()
    {
        return format!("{user}:{HIDDEN}");
    }
    // `TOKEN=two words` is one assignment, unless a shell is about to run it as a command.
    if let Some((name, value)) = word.split_once('=')
        && is_one_name(name)
        && names_a_secret(name)
        && value.contains(char::is_whitespace)
        && !is_a_shells_command_flag(previous)
    {
        return format!("{}={HIDDEN}", redact_word(name, depth));
    }
    redact_word(word, depth)
}

/// Whether a word such as `--token`, `password:` or `Bearer` makes the next one a secret.
fn announces_a_secret(word: &str) -> bool {
    let is_a_flag = word.starts_with('-') && !word.starts_with("--no-");
    let name = word.strip_suffix([':', '=']).or(is_a_flag.then_some(word));
    is_an_auth_scheme(word) || name.is_some_and(|name| is_one_name(name) && names_a_secret(name))
}

/// Whether a word is a flag such as `-c` or `-lc`, which gives a shell a command to run.
fn is_a_shells_command_flag(word: &str) -> bool {
    word.starts_with('-') && word.ends_with('c')
}

fn is_an_auth_scheme(word: &str) -> bool {
    word.eq_ignore_ascii_case("bearer") || word == "Basic"
}

fn is_one_name(text: &str) -> bool {
    !text.contains(|it: char| it.is_whitespace() || it == '=')
}

fn redact_word(word: &str, depth: u32) -> String {
    if depth > MAX_DEPTH {
        return HIDDEN.to_owned();
    }
    if word.starts_with(['{', '['])
        && let Ok(original) = serde_json::from_str::<Value>(word)
    {
        let redacted = redact_json(&original, depth + 1);
        return if redacted == original { word.to_owned() } else { redacted.to_string() };
    }
    let first_name =
        word.split_once(['=', ':']).map(|(name, _)| name).filter(|name| is_one_name(name));
    if word.contains(char::is_whitespace)
        && !first_name.is_some_and(|name| name.starts_with('-') || is_a_header(word, name))
    {
        return redact_shell_string(word, depth + 1);
    }
    redact_fields(&without_url_passwords(word), depth)
}

/// Whether `word` is a line such as `X-Api-Key: two words`, whose whole value belongs to `name`.
fn is_a_header(word: &str, name: &str) -> bool {
    word[name.len()..].starts_with(':') && names_a_secret(name)
}

/// Takes a word such as `--env=HF_TOKEN=x` or `host:1,token=x` apart. All that follows a secret's name is hidden.
fn redact_fields(word: &str, depth: u32) -> String {
    let mut kept = String::new();
    let mut rest = word;
    while let Some(end) = rest.find(['=', ':']).filter(|&end| is_one_name(&rest[..end])) {
        let name = &rest[..end];
        let is_a_namespace = rest[end..].starts_with("::");
        kept += &hide_known_tokens(&rest[..=end]);
        rest = &rest[end + 1..];
        if names_a_secret(name) && !rest.is_empty() && !rest.starts_with(HIDDEN) && !is_a_namespace
        {
            return kept + HIDDEN;
        } else if rest.starts_with(['{', '[']) {
            return kept + &redact_word(rest, depth + 1);
        }
    }
    kept + &if rest.contains(char::is_whitespace) {
        redact_shell_string(rest, depth + 1)
    } else {
        hide_known_tokens(rest)
    }
}

/// Redacts a whole command line, as given to `sh -c`. If it holds a secret, its quoting is made anew.
fn redact_shell_string(text: &str, depth: u32) -> String {
    let plain_words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
    // A shell would skip comments, but they are stored too. So `#` is passed to the splitter as an ordinary character.
    let words = shlex::split(&text.replace('#', "\0"))
        .map(|words| words.iter().map(|it| it.replace('\0', "#")).collect());
    let words: Vec<String> =
        words.filter(|words: &Vec<String>| *words != [text]).unwrap_or_else(|| plain_words(text));
    let redacted = redact_words(&words, depth);
    if redacted == words {
        return text.to_owned();
    }
    let quote =
        |word: String| if word.contains(char::is_whitespace) { format!("'{word}'") } else { word };
    Vec::from_iter(redacted.into_iter().map(quote)).join(" ")
}

fn redact_json(value: &Value, depth: u32) -> Value {
    let redact_field = |(name, value): (&String, &Value)| {
        (name.clone(), if names_a_secret(name) { HIDDEN.into() } else { redact_json(value, depth) })
    };
    match value {
        Value::Object(fields) => fields.iter().map(redact_field).collect(),
        Value::Array(items)
            if let Some(words) = items
                .iter()
                .map(|it| it.as_str().map(String::from))
                .collect::<Option<Vec<_>>>() =>
        {
            redact_words(&words, depth).into()
        }
        Value::Array(items) => items.iter().map(|item| redact_json(item, depth)).collect(),
        Value::String(text) => redact_word(text, depth).into(),
        other => other.clone(),
    }
}

/// Hides the password in each `scheme://user:password@host`, and the token in each `scheme://token@host`.
fn without_url_passwords(word: &str) -> String {
    let hide = |after_scheme: &str| {
        let (credentials, host) = after_scheme.rsplit_once('@')?;
        let Some((user, password)) = credentials.split_once(':') else {
            let is_a_token = credentials.len() >= LEAST_TOKEN_LENGTH && !credentials.contains('/');
            return is_a_token.then(|| format!("{HIDDEN}@{host}"));
        };
        // In `host:8000/a@b`, the `@` belongs to the path.
        let is_a_port = password.split_once('/').is_some_and(|(it, _)| it.parse::<u16>().is_ok());
        (!user.contains('/') && !is_a_port).then(|| format!("{user}:{HIDDEN}@{host}"))
    };
    let mut parts = word.split("://");
    let before_any = parts.next().map(String::from);
    let hidden = parts.map(|part| hide(part).unwrap_or_else(|| part.to_owned()));
    Vec::from_iter(before_any.into_iter().chain(hidden)).join("://")
}

fn hide_known_tokens(text: &str) -> String {
    let is_in_token = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
    let hide = |piece: &str| {
        let token = piece.trim_end_matches(|it| !is_in_token(it));
        // A name such as `hf_checkpoint_step_1000` has no long run of random characters.
        let is_random = token.split(['_', '-']).any(|part| part.len() >= LEAST_TOKEN_LENGTH);
        let is_token =
            is_random && TOKEN_PREFIXES.split(' ').any(|prefix| token.starts_with(prefix));
        if is_token { piece.replacen(token, HIDDEN, 1) } else { piece.to_owned() }
    };
    text.split_inclusive(|it| !is_in_token(it)).map(hide).collect()
}

fn names_a_secret(name: &str) -> bool {
    let name = name.trim_matches(|it: char| !it.is_alphanumeric());
    let lower_case = name.to_ascii_lowercase();
    let ends_apart_with = |word: &str| {
        let before = name.get(..lower_case.strip_suffix(word)?.len())?;
        let begins_camel_case = before.ends_with(char::is_lowercase)
            && name[before.len()..].starts_with(char::is_uppercase);
        (begins_camel_case || !before.ends_with(char::is_alphabetic)).then_some(before)
    };
    SECRET_ENDINGS.split_whitespace().any(|ending| lower_case.ends_with(ending))
        || SECRET_WORDS.split(' ').any(|word| ends_apart_with(word).is_some())
        || SECRET_LAST_WORDS
            .split(' ')
            .any(|word| ends_apart_with(word).is_some_and(|before| !before.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words of the command are separated by `|`.
    fn redacted(command: &str) -> String {
        redact_secrets(command.split('|').map(String::from)).join("|").replace(HIDDEN, "*")
    }

    #[test]
    fn secrets_are_hidden_in_each_of_their_usual_forms() {
        for (command, expected) in [
            ("HF_TOKEN=x|--api-key|x|--token=x x|next", "HF_TOKEN=*|--api-key|*|--token=*|next"),
            (
                "PGPASSWORD=x|--accessToken=x|--apiKey|x|MYSQL_PWD=x",
                "PGPASSWORD=*|--accessToken=*|--apiKey|*|MYSQL_PWD=*",
            ),
            (
                "--env=HF_TOKEN=x|--set|a=1,db.password=x",
                "--env=HF_TOKEN=*|--set|a=1,db.password=*",
            ),
            (
                "--db=postgres://me:x@x@host:5432/db|-u|me:x",
                "--db=postgres://me:*@host:5432/db|-u|me:*",
            ),
            ("https://host/path?page=2&access_token=x", "https://host/path?page=2&access_token=*"),
            (
                "-H|Authorization: Bearer x|--header=X-Api-Key: x",
                "-H|Authorization:*|--header=X-Api-Key:*",
            ),
            ("--auth-header|Bearer x", "--auth-header|Bearer *"),
            (r#"{"lr": 1, "hub": {"token": "x"}}"#, r#"{"lr":1,"hub":{"token":"*"}}"#),
            (r#"--args=["--password","x"]"#, r#"--args=["--password","*"]"#),
            ("{'api_key': 'x', 'lr': 1}", "{'api_key':*"),
            (
                "sh|-c|A=1 TOKEN='x x' app\t--password  \"x x\" -v",
                "sh|-c|A=1 TOKEN=* app --password * -v",
            ),
            (
                "sh|-c|cd a;export SECRET=x\ncurl -H 'Authorization: Basic x' # key=x",
                "sh|-c|cd a;export SECRET=* curl -H Authorization:* # key=*",
            ),
            ("sh|-c|ssh h \"sh -c 'app --token x'\"", "sh|-c|ssh h 'sh -c 'app --token *''"),
            ("sh|-c|app --token x it's", "sh|-c|app --token * it's"),
            ("env|TOKEN=x x|sh|-ec|TOKEN=x app", "env|TOKEN=*|sh|-ec|TOKEN=* app"),
            ("PGPASSWORD=:x|--user=me:x|SSHPASS=x", "PGPASSWORD=*|--user=me:*|SSHPASS=*"),
            ("https://0123456789abcdef01234567@host/a", "https://*@host/a"),
            ("login|hf_ABCDEFGHIJKLMNOPQRSTUVWXYZ", "login|*"),
        ] {
            assert_eq!(redacted(command), expected);
        }
    }

    #[test]
    fn everything_else_is_kept_exactly() {
        for command in [
            "--max-tokens|9|--tokenizer=gpt2|--monkey|1|--pass|2|PWD=/home|hf_checkpoint_step_1000",
            "-u|1000:1000|http://host:8000/v1|git@host:repo|cache::key::find",
            "sh|-c|echo  'a b' \"$HOME\" && ./app >log # first",
            "--no-auth|train.py|--use-auth|--batch|8|http://host:8000/a@b",
            r#"{ "lr": 1e-3 }"#,
        ] {
            assert_eq!(redacted(command), command);
        }
    }

    #[test]
    fn endless_nesting_is_hidden_whole() {
        assert!(redacted(&"a={".repeat(100_000)).ends_with('*'));
    }

    #[test]
    fn only_the_name_is_left_of_a_process_that_has_renamed_itself() {
        assert_eq!(
            without_arguments(&["/opt/bin/worker --token x".into(), "y".into()]),
            ["worker"]
        );
    }

    #[test]
    fn a_line_of_code_loses_its_secrets_and_nothing_else() {
        for line in [
            r#"model = load("gpt2", token="«hunter2»").to('cuda')"#,
            r#"API_KEY: str = f'«two words»'; run(x)"#,
            r#"post(url, headers={"Authorization": "«Bearer abc»", "Accept": "json"})"#,
            r#"os.environ["HF_TOKEN"] = "«abc\"def»"; x = y["z"]"#,
            r#"const char password[32] = "«abc»";"#,
            r#"fetch("https://me:«pw»@host/x", "«hf_abcdefghijklmnopqrstuvwxyz»")"#,
            r#"step(x)  # password: «hunter2»"#,
            r#"connect(password="""«it goes on»"#,
            r#"step(x)  #password=«hunter2»"#,
            r#"api_key = os.getenv("«NAME»", "«abc»") or "«def»"; run("fast")"#,
            r#"get(url, auth=("«me»", "«pw»"), mode="fast")"#,
            r#"next_token = out["logits"].argmax()"#,
            r#"next_token = logits[:, -1].argmax() // 2"#,
            r#"out = model(batch["input_ids"], pad_token_id=0, mode='fast')  # don't wait"#,
        ] {
            let pieces = Vec::from_iter(line.split(['«', '»']));
            let hide_every_other =
                |(at, piece): (usize, &&'static str)| if at % 2 == 1 { HIDDEN } else { *piece };
            let expected: String = pieces.iter().enumerate().map(hide_every_other).collect();
            assert_eq!(redact_source_line(&pieces.concat()), expected);
        }
    }
}
