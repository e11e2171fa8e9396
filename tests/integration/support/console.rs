//! Someone who is signed in to the console.

use super::web::HttpResponse;
use super::{Server, TestHub};

pub struct ConsoleSession<'a> {
    server: &'a Server,
    pub cookie: String,
}

impl Server {
    pub fn sign_in(&self, hub: &TestHub, name: &str) -> ConsoleSession<'_> {
        let entered = self.send(&hub.ok(&format!("login {name}")).replace(&self.url, "POST "), "", &[], "");
        ConsoleSession {
            server: self,
            cookie: entered.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into(),
        }
    }
}

impl ConsoleSession<'_> {
    pub fn get(&self, path: &str) -> HttpResponse {
        self.server.send(&format!("GET {path}"), "", &[("cookie", &self.cookie)], "")
    }

    /// Sends a form, and follows it to the page that says how it went.
    pub fn post(&self, path: &str, fields: &str) -> HttpResponse {
        let page = self.get("/chat").body;
        let token = page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap();
        let answer = self.server.send(
            &format!("POST {path}"),
            "",
            &[("cookie", &self.cookie)],
            &format!("csrf={token}&{fields}"),
        );
        answer.headers.get("location").map(|onward| self.get(onward.to_str().unwrap())).unwrap_or(answer)
    }
}
