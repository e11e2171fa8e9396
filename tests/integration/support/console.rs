//! Someone who is signed in to the console.

use super::web::HttpResponse;
use super::{Server, TestHub};

pub struct ConsoleSession<'a> {
    pub server: &'a Server,
    pub cookie: String,
}

impl Server {
    pub fn sign_in(&self, hub: &TestHub, name: &str) -> ConsoleSession<'_> {
        let link = hub.ok(&format!("login {name}"));
        let path = link.replace(&self.url, "");
        let response = self.send(&format!("POST {path}"), "", &[], "");
        let set_cookie = response.headers["set-cookie"].to_str().unwrap();
        let cookie = set_cookie.split(';').next().unwrap();
        ConsoleSession { server: self, cookie: cookie.to_owned() }
    }
}

impl ConsoleSession<'_> {
    pub fn get(&self, path: &str) -> HttpResponse {
        self.server.send(&format!("GET {path}"), "", &[("cookie", &self.cookie)], "")
    }

    /// Submits a form with its CSRF token, and follows the redirect to the page with the outcome.
    pub fn post(&self, path: &str, fields: &str) -> HttpResponse {
        let page = self.get("/chat").body;
        let token = page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap();
        let form = format!("csrf={token}&{fields}");
        let response = self.server.send(&format!("POST {path}"), "", &[("cookie", &self.cookie)], &form);
        match response.headers.get("location") {
            Some(location) => self.get(location.to_str().unwrap()),
            None => response,
        }
    }
}
