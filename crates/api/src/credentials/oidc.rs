//! The `oidc` auth-provider: keeps a kubeconfig's ID token fresh.
//!
//! kube's own ignores a private authority, demands a client secret, and saves nothing. An issuer may
//! accept each refresh token only once, so a new one that is not saved logs kubectl out too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use moorline_json::Value;
use tokio::sync::Mutex;

use super::issuer::Issuer;
use super::{Voice, read_pem};
use crate::Error;
use crate::kubeconfig::UserEntry;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token with less time left counts as expired, as for kubectl.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const TIME_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub(crate) struct Provider(Arc<Mutex<Login>>);

struct Login {
    settings: HashMap<String, String>,
    entry: Option<UserEntry>,
    /// The refresh token that the file keeps, though we have a newer one.
    spent: Option<String>,
    say: Arc<Voice>,
}

impl Provider {
    pub(crate) fn of(user: &AuthInfo, entry: Option<UserEntry>, say: Arc<Voice>) -> Option<Self> {
        let provider = user
            .auth_provider
            .as_ref()
            .filter(|provider| provider.name == "oidc")?;
        let settings = provider.config.clone();
        Some(Self(Arc::new(Mutex::new(Login {
            settings,
            entry,
            spent: None,
            say,
        }))))
    }

    /// An ID token other than `stale`, if there can be one.
    pub(super) async fn token(&self, stale: Option<String>) -> Result<String, Error> {
        let login = self.0.clone();
        // A task of its own, so that a request that is given up on cannot lose the issuer's answer.
        let task = tokio::spawn(async move { login.lock().await.token(stale.as_deref()).await });
        let token = task.await.unwrap_or_else(|error| Err(error.to_string()));
        token.map_err(|cause| {
            Error::Credentials(format!("the OIDC login cannot be renewed: {cause}"))
        })
    }
}

impl Login {
    async fn token(&mut self, stale: Option<&str>) -> Result<String, String> {
        if let Some(token) = self.fresh(stale) {
            return Ok(token);
        }
        let _turn = match &self.entry {
            Some(entry) => entry.take_turn().await,
            None => None,
        };
        self.catch_up();
        if let Some(token) = self.fresh(stale) {
            return Ok(token);
        }
        let Some(old) = self.settings.get(REFRESH_TOKEN).cloned() else {
            // The server's clock decides, so one that looks expired is still tried.
            let token = self.settings.get(ID_TOKEN).cloned();
            return token
                .ok_or("it has neither an id-token nor a refresh-token; log in again".to_owned());
        };
        let reply = tokio::time::timeout(TIME_LIMIT, self.issuer()?.refresh(&old)).await;
        let reply = reply
            .map_err(|_| format!("its issuer gave no answer in {} s", TIME_LIMIT.as_secs()))??;
        let given = |name: &str| {
            reply[name]
                .as_str()
                .filter(|token| !token.is_empty())
                .map(str::to_owned)
        };
        let rotated = given("refresh_token").filter(|new| *new != old);
        let news = [
            (ID_TOKEN, given("id_token")),
            (REFRESH_TOKEN, rotated.clone()),
        ];
        let news: Vec<_> = news
            .into_iter()
            .filter_map(|(key, token)| Some((key, token?)))
            .collect();
        let saved = match &self.entry {
            Some(entry) => entry
                .save(&news)
                .await
                .map_err(|cause| format!("{}: {cause}", entry.path.display())),
            None => Err("the kubeconfig is not a file".to_owned()),
        };
        match saved {
            Err(cause) if rotated.is_some() && self.spent.is_none() => {
                self.spent = Some(old);
                (self.say)(format!(
                    "The new OIDC refresh token cannot be saved ({cause}), so you may have to log in again"
                ));
            }
            _ => {}
        }
        self.settings
            .extend(news.into_iter().map(|(key, token)| (key.to_owned(), token)));
        given("id_token")
            .ok_or("its issuer sent no id_token; log in again, with the scope openid".to_owned())
    }

    fn fresh(&self, stale: Option<&str>) -> Option<String> {
        let token = self
            .settings
            .get(ID_TOKEN)
            .filter(|token| Some(token.as_str()) != stale)?;
        (expiry(token)?.duration_since(Timestamp::now()) > MARGIN).then(|| token.clone())
    }

    /// kubectl, or another run, may have refreshed the tokens since they were read.
    fn catch_up(&mut self) {
        if let Some(stored) = self.entry.as_ref().and_then(UserEntry::provider_settings)
            && (self.spent.is_none() || stored.get(REFRESH_TOKEN) != self.spent.as_ref())
        {
            (self.settings, self.spent) = (stored, None);
        }
    }

    fn issuer(&self) -> Result<Issuer<'_>, String> {
        const AUTHORITY: &str = "idp-certificate-authority";
        let setting = |name: &str| self.settings.get(name).map(String::as_str);
        let needed = |name| setting(name).ok_or(format!("the kubeconfig gives no {name}"));
        let authority = read_pem(
            AUTHORITY,
            setting("idp-certificate-authority-data"),
            setting(AUTHORITY),
        );
        Ok(Issuer {
            url: needed("idp-issuer-url")?,
            client_id: needed("client-id")?,
            client_secret: setting("client-secret").unwrap_or_default(),
            authority: authority.map_err(|error| error.to_string())?,
        })
    }
}

pub(super) fn expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1)?)
        .ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}
