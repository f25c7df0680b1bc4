//! PgBouncer in transaction mode, before one of our servers.

use std::fs::{self, File};
use std::net::TcpStream;

use anyhow::{Result, ensure};

use super::server::{PASSWORD, Server, free_port};
use crate::process::{Process, await_some};

#[derive(Debug)]
pub struct Pooler {
    pub port: u16,
    _process: Process,
}

impl Pooler {
    pub fn start(server: &Server) -> Result<Self> {
        let (port, dir) = (free_port()?, server.dir());
        fs::write(dir.join("users"), format!("\"app\" \"{PASSWORD}\"\n"))?;
        // It takes its few connections in turn, so a client's next statement gets another one.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 4\n\
             min_pool_size = 2\nserver_round_robin = 1\nserver_login_retry = 1\n",
            server.port
        );
        fs::write(dir.join("pgbouncer.ini"), settings)?;
        let log_path = dir.join("pgbouncer.log");
        let mut command = server.programs.command("pgbouncer", dir);
        let mut process =
            Process(command.arg("pgbouncer.ini").stderr(File::create(&log_path)?).spawn()?);
        await_some("PgBouncer to start", || {
            ensure!(process.0.try_wait()?.is_none(), "{}", fs::read_to_string(&log_path)?);
            Ok(TcpStream::connect(("127.0.0.1", port)).ok())
        })?;
        Ok(Self { port, _process: process })
    }
}
