//! The connection on which the preflight tries whether commands are allowed.

use super::{Access, Address, Connection, Error};

pub type Prober = Connection;

impl Prober {
    pub async fn open(access: &Access, address: &Address) -> Result<Self, Error> {
        access.connect(address).await
    }
}
