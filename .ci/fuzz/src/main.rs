#![no_main]

use std::sync::LazyLock;

use spikelet::fuzzing;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("equation") => |bytes| drop(fuzzing::equation(bytes)),
    Ok("data_file") => fuzzing::data_file,
    Ok("model_file") => |bytes| drop(fuzzing::model_file(bytes)),
    Ok("checkpoint") => fuzzing::checkpoint,
    other => panic!("PARSER is {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
