//! One record, borrowed from the buffer that it was fetched in.

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::raw;

/// It pins that whole buffer, so it is never kept.
pub struct Delivery<'a>(pub(super) BorrowedMessage<'a>);

impl Delivery<'_> {
    /// Equal for records of one partition, while the assignment stands. Far cheaper than its name.
    #[inline]
    pub fn partition_token(&self) -> (usize, i32) {
        (self.0.topic_ptr().addr(), self.0.partition())
    }

    pub fn topic(&self) -> &str {
        self.0.topic()
    }

    #[inline]
    pub fn partition(&self) -> i32 {
        self.0.partition()
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.0.offset()
    }

    /// In epoch milliseconds.
    #[inline]
    pub fn timestamp(&self) -> Option<i64> {
        self.0.timestamp().to_millis()
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    /// Of its key and value.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.key_len() + self.0.payload_len()
    }

    pub fn headers(&self) -> Vec<(&[u8], Option<&[u8]>)> {
        raw::headers(&self.0)
    }
}
