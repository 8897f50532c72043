//! The few things that librdkafka does and its Rust wrapper doesn't offer. All unsafe code is here.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rdkafka::ClientContext;
use rdkafka::bindings::rd_kafka_AclOperation_t as Operation;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use tokio::sync::Notify;

use crate::cloud::Outcome;
use crate::topics::{Partition, Topic, TopicState};

/// Holds what some partitions have fetched. It must be dropped before its client, and after its deliveries.
///
/// The wrapper takes records one by one, panics on a header name that isn't UTF-8, and doesn't say which partition an
/// error is about.
pub struct Queue {
    queue: NonNull<rd_kafka_queue_t>,
    _arrivals: Arc<Notify>,
}

impl Queue {
    pub fn new(client: &Client<impl ClientContext>, arrivals: Arc<Notify>) -> Self {
        unsafe extern "C" fn notify(_: *mut rd_kafka_t, arrivals: *mut c_void) {
            // SAFETY: the queue keeps it alive until this callback has been taken away.
            unsafe { &*arrivals.cast::<Notify>() }.notify_one();
        }
        // SAFETY: the client is alive, and a new queue is never null.
        unsafe {
            let queue = rd_kafka_queue_new(client.native_ptr());
            rd_kafka_queue_cb_event_enable(queue, Some(notify), Arc::as_ptr(&arrivals).cast_mut().cast());
            Self { queue: NonNull::new_unchecked(queue), _arrivals: arrivals }
        }
    }

    /// From now on the partition's records and errors come here. Call it before the partition is assigned.
    pub fn receive(&self, client: &Client<impl ClientContext>, partition: &Partition) {
        let topic = CString::new(&*partition.topic).expect("Kafka named this topic");
        // SAFETY: the name is copied. The handle is a reference of our own, and the forwarding outlasts it.
        unsafe {
            let own = rd_kafka_queue_get_partition(client.native_ptr(), topic.as_ptr(), partition.number);
            assert!(!own.is_null(), "a consumer has a queue for any partition");
            rd_kafka_queue_forward(own, self.queue.as_ptr());
            rd_kafka_queue_destroy(own);
        }
    }

    /// Replaces the buffer's deliveries with those that have arrived, without waiting.
    #[inline]
    pub fn refill(&self, buffer: &mut Vec<Delivery>, most: usize) {
        buffer.clear();
        buffer.reserve(most);
        // SAFETY: a `Delivery` is a message's pointer, and the call writes as many of those as it says, `most` at most.
        unsafe {
            let count = rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, buffer.as_mut_ptr().cast(), most);
            buffer.set_len(count.max(0).unsigned_abs());
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the callback runs under the queue's lock, so it is over once it has been taken away.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, null_mut());
            rd_kafka_queue_destroy(self.queue.as_ptr());
        }
    }
}

/// One record, or one error. It pins the whole buffer that it was fetched in, so it is only ever lent out.
#[repr(transparent)]
pub struct Delivery(NonNull<rd_kafka_message_t>);

impl Delivery {
    #[inline(always)]
    fn message(&self) -> &rd_kafka_message_t {
        // SAFETY: it is ours until we are dropped.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn bytes(&self, first: *mut c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: every caller gives a field of the message, with its length.
        (!first.is_null()).then(|| unsafe { slice(first.cast(), length) })
    }

    /// For an error, [`Self::value`] is its text.
    #[inline(always)]
    pub(super) fn error(&self) -> Option<RDKafkaErrorCode> {
        code(self.message().err).err()
    }

    #[inline(always)]
    pub(super) fn shares_partition_with(&self, other: &Self) -> bool {
        (self.message().rkt, self.partition()) == (other.message().rkt, other.partition())
    }

    pub fn topic(&self) -> &str {
        // SAFETY: the message holds a reference to its topic, which holds the name.
        let name = NonNull::new(self.message().rkt)
            .map(|topic| unsafe { CStr::from_ptr(rd_kafka_topic_name(topic.as_ptr())) });
        name.and_then(|name| name.to_str().ok()).unwrap_or_default()
    }

    #[inline(always)]
    pub fn partition(&self) -> i32 {
        self.message().partition
    }

    #[inline(always)]
    pub fn offset(&self) -> i64 {
        self.message().offset
    }

    #[inline(always)]
    fn stamp(&self) -> (i64, rd_kafka_timestamp_type_t) {
        let mut kind = rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: it only reads the message.
        (unsafe { rd_kafka_message_timestamp(self.0.as_ptr(), &mut kind) }, kind)
    }

    /// In epoch milliseconds.
    #[inline(always)]
    pub fn timestamp(&self) -> Option<i64> {
        Some(self.stamp().0).filter(|millis| *millis >= 0)
    }

    pub fn is_broker_stamped(&self) -> bool {
        self.stamp().1 == rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME
    }

    #[inline(always)]
    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(self.message().key, self.message().key_len)
    }

    #[inline(always)]
    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(self.message().payload, self.message().len)
    }

    /// Of its key and value.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.message().key_len + self.message().len
    }

    pub fn headers(&self) -> Vec<(&[u8], Option<&[u8]>)> {
        let (mut headers, mut found) = (null_mut(), Vec::new());
        let (mut name, mut value, mut length) = (null(), null(), 0);
        // SAFETY: the headers belong to the message, and so live as long as the slices do.
        unsafe {
            if code(rd_kafka_message_headers(self.0.as_ptr(), &mut headers)).is_ok() {
                while code(rd_kafka_header_get_all(headers, found.len(), &mut name, &mut value, &mut length)).is_ok() {
                    found.push((CStr::from_ptr(name).to_bytes(), self.bytes(value.cast_mut(), length)));
                }
            }
        }
        found
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing that was borrowed from it is left.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

/// Hands a client its OAUTHBEARER token, or makes the failure its last error. The wrapper asks for one only inside a
/// poll, and a client that is blocked on a question is never polled.
pub fn set_token(client: &Client<impl ClientContext>, outcome: &Outcome) {
    let (client, text) = (client.native_ptr(), |text: &str| CString::new(text).unwrap_or_default());
    // SAFETY: the client is alive, and the cause is copied.
    let fail = |cause: &CStr| _ = unsafe { rd_kafka_oauthbearer_set_token_failure(client, cause.as_ptr()) };
    let token = match outcome {
        Ok(token) => token,
        Err(cause) => return fail(&text(cause)),
    };
    let expiry = token.expires_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let (value, user, mut buffer) = (text(&token.text), text(&token.user), [0 as c_char; 256]);
    let (value, user, room, error) = (value.as_ptr(), user.as_ptr(), buffer.len(), buffer.as_mut_ptr());
    // SAFETY: the strings are copied. What is written to `error` fits its room, and ends in a zero.
    unsafe {
        if code(rd_kafka_oauthbearer_set_token(client, value, expiry, user, null_mut(), 0, error, room)).is_err() {
            fail(CStr::from_ptr(error));
        }
    }
}

/// For the demo's broker. Otherwise the first join waits 3 s, and describing a topic waits for a controller for ever.
pub fn prepare_mock_cluster(client: &Client<impl ClientContext>) {
    // SAFETY: the client is alive, and owns its cluster if it has one.
    unsafe {
        let cluster = rd_kafka_handle_mock_cluster(client.native_ptr());
        assert!(!cluster.is_null(), "the client was made with a mock cluster");
        rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        rd_kafka_mock_set_controller_id(cluster, 1);
    }
}

/// Each partition's leading broker, or None if it has none.
type Leaders = HashMap<Partition, Option<i32>>;

/// Above zero while a member of a group under the newer protocol.
pub fn member_epoch(client: &Client<impl ClientContext>) -> i32 {
    // SAFETY: the metadata is a copy, which is read and destroyed here.
    unsafe {
        let metadata = rd_kafka_consumer_group_metadata(client.native_ptr());
        if metadata.is_null() {
            return 0;
        }
        let epoch = rd_kafka_consumer_group_metadata_generation_id(metadata);
        rd_kafka_consumer_group_metadata_destroy(metadata);
        epoch
    }
}

/// One request for many topics, and the only one that gives a topic's id.
pub fn describe_topics(
    client: &Client<impl ClientContext>,
    names: &[String],
    timeout: Duration,
) -> Result<(BTreeMap<String, TopicState>, Leaders), RDKafkaErrorCode> {
    let names: Vec<_> = names.iter().filter_map(|name| CString::new(name.as_str()).ok()).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (client, millis) = (client.native_ptr(), timeout.as_millis() as i32);
    let mut unread_error = [0 as c_char; 128];
    // SAFETY: the request copies the names and options; each object made here is destroyed once,
    // and what the event holds is copied out before the event is destroyed.
    unsafe {
        let topics = rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = rd_kafka_AdminOptions_new(client, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        rd_kafka_AdminOptions_set_request_timeout(options, millis, unread_error.as_mut_ptr(), unread_error.len());
        rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        let queue = rd_kafka_queue_new(client);
        rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = rd_kafka_queue_poll(queue, millis + 1000);
        let result = if event.is_null() {
            Err(RDKafkaErrorCode::OperationTimedOut)
        } else {
            code(rd_kafka_event_error(event)).map(|()| {
                let (mut count, mut leaders) = (0, Leaders::new());
                let first =
                    rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &mut count);
                (slice(first, count).iter().map(|topic| read_description(*topic, &mut leaders)).collect(), leaders)
            })
        };
        rd_kafka_event_destroy(event);
        rd_kafka_queue_destroy(queue);
        rd_kafka_AdminOptions_destroy(options);
        rd_kafka_TopicCollection_destroy(topics);
        result
    }
}

/// # Safety
/// `topic` must be an entry of a result that hasn't been destroyed.
unsafe fn read_description(topic: *const rd_kafka_TopicDescription_t, leaders: &mut Leaders) -> (String, TopicState) {
    // SAFETY: every pointer read belongs to `topic`. A null error has the code of no error.
    unsafe {
        let text = |text: *const c_char| CStr::from_ptr(text).to_string_lossy().into_owned();
        let name = text(rd_kafka_TopicDescription_name(topic));
        let state = match code(rd_kafka_error_code(rd_kafka_TopicDescription_error(topic))) {
            Err(RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic) => TopicState::Missing,
            Err(other) => TopicState::Unavailable(other.to_string()),
            Ok(()) => {
                let (mut partitions, mut count) = (0, 0);
                let (first, shared_name) =
                    (rd_kafka_TopicDescription_partitions(topic, &mut partitions), name.as_str().into());
                for info in slice(first, partitions) {
                    let (number, leader) =
                        (rd_kafka_TopicPartitionInfo_partition(*info), rd_kafka_TopicPartitionInfo_leader(*info));
                    let leader = (!leader.is_null()).then(|| rd_kafka_Node_id(leader)).filter(|id| *id >= 0);
                    leaders.insert(Partition { topic: Arc::clone(&shared_name), number }, leader);
                }
                let operations = rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
                let may = |operation| operations.is_null() || slice(operations, count).contains(&operation);
                let id = rd_kafka_TopicDescription_topic_id(topic);
                // Before Kafka 2.8 every id is zero.
                let has_id = !id.is_null() && rd_kafka_Uuid_most_significant_bits(id) != 0;
                TopicState::Found(Topic {
                    id: has_id.then(|| text(rd_kafka_Uuid_base64str(id))),
                    partitions: partitions as i32,
                    may_read: may(Operation::RD_KAFKA_ACL_OPERATION_READ),
                    may_write: may(Operation::RD_KAFKA_ACL_OPERATION_WRITE),
                })
            }
        };
        (name, state)
    }
}

/// # Safety
/// Unless `count` is zero, `first` must point to that many values that outlive the slice.
unsafe fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: as the caller vouches.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

#[inline(always)]
fn code(code: rd_kafka_resp_err_t) -> Result<(), RDKafkaErrorCode> {
    if code == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(code.into()) }
}

/// Gives each of librdkafka's threads one zstd context. By itself it makes one for every batch, and each asks the CPU
/// for its features: in a virtual machine, a trap to the hypervisor that costs a tenth of the worker's time.
///
/// `build.rs` has the linker send librdkafka's calls of `ZSTD_decompress` here.
#[cfg(target_os = "linux")]
mod zstd {
    use std::ffi::c_void;

    unsafe extern "C" {
        fn ZSTD_createDCtx() -> *mut c_void;
        fn ZSTD_freeDCtx(context: *mut c_void) -> usize;
        fn ZSTD_decompressDCtx(
            context: *mut c_void,
            out: *mut u8,
            room: usize,
            input: *const u8,
            length: usize,
        ) -> usize;
    }

    struct Context(*mut c_void);

    impl Drop for Context {
        fn drop(&mut self) {
            // SAFETY: zstd made it, and its thread is ending.
            unsafe { ZSTD_freeDCtx(self.0) };
        }
    }

    thread_local! {
        // SAFETY: it takes no arguments.
        static CONTEXT: Context = Context(unsafe { ZSTD_createDCtx() });
    }

    /// # Safety
    /// As for `ZSTD_decompress`.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn __wrap_ZSTD_decompress(out: *mut u8, room: usize, input: *const u8, length: usize) -> usize {
        CONTEXT.with(|context| {
            assert!(!context.0.is_null(), "out of memory");
            // SAFETY: the caller vouches for the buffers. The call begins by resetting the context, even after an error.
            unsafe { ZSTD_decompressDCtx(context.0, out, room, input, length) }
        })
    }
}
