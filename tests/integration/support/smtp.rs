//! An SMTP server on loopback. The partner tests use a real one.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// It refuses the recipient `unknown@`, and hangs up after a message for `flaky@`.
pub struct MockSmtp {
    pub url: String,
    transcripts: Arc<Mutex<Vec<String>>>,
}

impl MockSmtp {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let transcripts = Arc::<Mutex<Vec<_>>>::default();
        let recorded = transcripts.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| _ = serve(&stream.unwrap(), &recorded)));
        Self { url, transcripts }
    }

    /// All that the client sent, for each message that it sent whole.
    pub fn transcripts(&self) -> Vec<String> {
        self.transcripts.lock().unwrap().clone()
    }
}

fn serve(mut stream: &TcpStream, transcripts: &Mutex<Vec<String>>) -> std::io::Result<()> {
    stream.write_all(b"220 ready\r\n")?;
    let mut transcript = String::new();
    let mut is_in_message = false;
    for line in BufReader::new(stream).lines() {
        let line = line?;
        transcript += &format!("{line}\n");
        let reply = match line.as_str() {
            "." if is_in_message => {
                is_in_message = false;
                transcripts.lock().unwrap().push(transcript.clone());
                if transcript.contains("<flaky@") {
                    return Ok(());
                }
                "250 queued"
            }
            _ if is_in_message => continue,
            "DATA" => {
                is_in_message = true;
                "354 go on"
            }
            _ if line.starts_with("RCPT TO:<unknown@") => "550 no such user",
            _ => "250 ok",
        };
        stream.write_all(format!("{reply}\r\n").as_bytes())?;
    }
    Ok(())
}
