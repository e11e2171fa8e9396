//! Guesses whether a variable is a secret, where nothing declares that.

use percent_encoding::percent_decode_str;
use url::Url;

const SECRET_WORDS: &str =
    "AUTH CERT CODE COOKIE CRED DSN HOOK KEY PASS PAT_ PIN PRIV PW SALT SECRET SEED SESSION SIG TOKEN";
const SETTING_SUFFIXES: &str =
    "DEBUG DIR ENV ENVIRONMENT FORMAT HOST LANG LEVEL LOCALE MODE PORT REGION STAGE TIMEOUT TZ VERSION";
const MAX_WORD_LENGTH: usize = 12;

/// Whether a name ends like `API_KEY` or `PGPASSWORD`. When in doubt it does not, as with `SHIPPING_CODE`.
pub fn has_secret_name(name: &str) -> bool {
    const SUFFIXES: &str = "CREDENTIALS DSN KEY KEYS PASSPHRASE PASSWD PASSWORD SECRET TOKEN WEBHOOK WEBHOOK_URL \
                            _AUTH _COOKIE _PASS _PAT _PW _PWD _SALT";
    let name = name.to_uppercase();
    SUFFIXES.split(' ').any(|suffix| name.ends_with(suffix)) || name.contains("SECRET")
}

pub fn has_url_credentials(value: &str) -> bool {
    Url::parse(value).is_ok_and(|url| url.password().is_some())
}

/// The `url` crate is not used, since it refuses a PostgreSQL URL that has several hosts.
pub fn url_password(url: &str) -> Option<String> {
    let (_, rest) = url.split_once("://")?;
    let in_query = || rest.split(['?', '&']).skip(1).find_map(|pair| pair.strip_prefix("password="));
    let in_authority = rest.rsplit_once('@').and_then(|(user_info, _)| Some(user_info.split_once(':')?.1));
    Some(percent_decode_str(in_authority.or_else(in_query)?).decode_utf8_lossy().into_owned())
}

/// Whether an entry is a setting such as `APP_ENV=prod`. Masking that would garble every "product". When in doubt, it
/// stays a secret. `template` is the entry's `value` before its variables were expanded.
pub fn is_plain_setting(name: &str, template: &str, value: &str) -> bool {
    // Both the entry's name and the names of the variables in it can suggest a secret.
    let all_names = format!("{name}_{template}").to_uppercase().replace('}', "_");
    if SECRET_WORDS.split(' ').any(|word| all_names.contains(word)) {
        return false;
    }
    let is_short_word = value.len() <= MAX_WORD_LENGTH && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let name = name.to_uppercase();
    let last_word = name.rsplit(['_', '-']).next();
    let has_setting_name = SETTING_SUFFIXES.split(' ').any(|suffix| last_word == Some(suffix));
    let may_embed_credentials = value.contains(['@', '?', '=']);
    is_short_word || (has_setting_name && !may_embed_credentials)
}
