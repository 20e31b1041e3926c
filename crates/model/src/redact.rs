//! Keeps secrets on a command line out of captures, which people share and commit.

const HIDDEN: &str = "<redacted>";

/// Replaces the values of arguments such as `--api-key X`, `--token=X` and `HF_TOKEN=X`.
pub fn redact_secrets(command: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut value_is_secret = false;
    command.into_iter().map(|argument| redact_argument(&argument, &mut value_is_secret)).collect()
}

fn redact_argument(argument: &str, value_is_secret: &mut bool) -> String {
    if std::mem::take(value_is_secret) {
        return HIDDEN.to_owned();
    }
    match argument.split_once('=') {
        Some((key, _)) if !key.contains(' ') && names_a_secret(key) => format!("{key}={HIDDEN}"),
        // A whole command line, as given to `sh -c`.
        _ if argument.contains(' ') => {
            redact_secrets(argument.split(' ').map(String::from)).join(" ")
        }
        _ => {
            *value_is_secret = argument.starts_with('-') && names_a_secret(argument);
            argument.to_owned()
        }
    }
}

fn names_a_secret(key: &str) -> bool {
    const ENDINGS: [&str; 9] = [
        "key",
        "apikey",
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "auth",
        "credentials",
    ];
    let last_word = key.rsplit(['-', '_', '.']).next().unwrap_or(key);
    ENDINGS.iter().any(|ending| last_word.eq_ignore_ascii_case(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_secrets_and_nothing_else() {
        let command = [
            "HF_TOKEN=a",
            "--api-key",
            "b",
            "--token=c d",
            "--max-tokens",
            "9",
            "app --password e -v",
        ];
        assert_eq!(
            redact_secrets(command.map(String::from)).join("|"),
            "HF_TOKEN=<redacted>|--api-key|<redacted>|--token=<redacted>|--max-tokens|9|app --password <redacted> -v"
        );
    }
}
