//! Someone who is signed in to the console.

use super::web::Answer;
use super::{Desk, Server};

pub struct Visit<'a> {
    server: &'a Server,
    pub cookie: String,
}

impl Server {
    pub fn sign_in(&self, desk: &Desk, name: &str) -> Visit<'_> {
        let entered = self.send(&desk.ok(&format!("login {name}")).replace(&self.url, "POST "), "", &[], "");
        Visit {
            server: self,
            cookie: entered.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into(),
        }
    }
}

impl Visit<'_> {
    pub fn get(&self, path: &str) -> Answer {
        self.server.send(&format!("GET {path}"), "", &[("cookie", &self.cookie)], "")
    }

    /// Sends a form, and follows it to the page that says how it went.
    pub fn post(&self, path: &str, fields: &str) -> Answer {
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
