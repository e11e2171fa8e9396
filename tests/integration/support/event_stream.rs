//! Reading server-sent events as they arrive.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Instant;

use super::{Server, TEST_TIMEOUT};

pub struct EventStream(BufReader<TcpStream>);

impl Server {
    #[track_caller]
    pub fn stream(&self, path: &str, token: &str, headers: &[(&str, &str)]) -> EventStream {
        let host = self.url.trim_start_matches("http://");
        let mut socket = TcpStream::connect(host).unwrap();
        socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        // HTTP/1.0 has no chunks.
        let head = format!("GET {path} HTTP/1.0\r\nhost: {host}\r\naccept: text/event-stream\r\n{headers}");
        write!(socket, "{head}authorization: Bearer {token}\r\n\r\n").unwrap();
        let mut reader = BufReader::new(socket);
        let mut status = String::new();
        reader.read_line(&mut status).unwrap();
        assert!(status.contains(" 200 "), "{status}");
        EventStream(reader)
    }
}

impl EventStream {
    /// Returns the data of the next event that has some, or `None` once the stream has ended.
    pub fn next_data(&mut self) -> Option<String> {
        let began = Instant::now();
        (&mut self.0).lines().find_map(|line| {
            assert!(began.elapsed() < TEST_TIMEOUT, "the stream is still open, and has no event");
            Some(line.unwrap().strip_prefix("data:")?.trim().to_owned()).filter(|data| !data.is_empty())
        })
    }
}
