//! The CEL expressions that select devices. Each is compiled once, and evaluated once for each distinct device.
//!
//! Upstream: `staging/src/k8s.io/dynamic-resource-allocation/cel/compile.go`.

mod cost;
mod device;
mod library;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use foldhash::HashMap;
use plimsoll_model::{DeviceTraits, Shared, Str, format_str};

/// The API server's limit on an expression.
const MAX_LENGTH: usize = 10 * 1024;
/// The limit on nesting of upstream's parser.
const MAX_DEPTH: u16 = 250;
/// This is address space, of which a usual expression touches next to nothing.
const LARGE_STACK_BYTES: usize = 256 << 20;
/// When so many results are kept, all are dropped. It is ten selectors for each device of a very large cluster.
const MAX_RESULTS: usize = 1_000_000;
const MAX_PROGRAMS: usize = 4096;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| library::environment().expect("no function clashes").into());

/// How a selector has failed. Displayed, it is kube-scheduler's text where that is known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    /// The text is no expression.
    #[error("CEL compile error: {0}")]
    Syntax(Str),
    /// The expression fails on the device.
    #[error("CEL runtime error: {0}")]
    Runtime(Str),
    /// The expression would take too much time or memory.
    #[error("CEL runtime error: operation cancelled: actual cost limit exceeded")]
    TooCostly,
    /// The expression uses this name, which Plimsoll lacks and Kubernetes may have.
    #[error("Plimsoll's CEL has no function or variable {0}")]
    Unsupported(Str),
}

/// Fails if the API server would refuse the expression for its syntax or its cost. It also checks types, which this does not.
pub fn check_selector(expression: &str) -> Result<(), SelectorError> {
    thread_local! {
        /// The claims of replicas follow each other, and have the same selectors.
        static SOUND: RefCell<foldhash::HashSet<Str>> = RefCell::default();
    }
    if SOUND.with_borrow(|sound| sound.contains(expression)) {
        return Ok(());
    }
    compile(expression)?;
    SOUND.with_borrow_mut(|sound| sound.insert(expression.into()));
    Ok(())
}

fn compile(expression: &str) -> Result<IdedExpr, SelectorError> {
    if expression.len() > MAX_LENGTH {
        return Err(SelectorError::Syntax(format_str!("the expression is longer than {MAX_LENGTH} bytes")));
    }
    // The parser, and the dropping of what it makes, go one call deeper for each operator of a chain such as `a + b + c`.
    on_a_large_stack(|| parse(expression))
}

fn on_a_large_stack<T: Send>(work: impl FnOnce() -> Result<T, SelectorError> + Send) -> Result<T, SelectorError> {
    let thread = std::thread::Builder::new().stack_size(LARGE_STACK_BYTES);
    std::thread::scope(|scope| match thread.spawn_scoped(scope, work) {
        Ok(worker) => worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => Err(SelectorError::TooCostly),
    })
}

fn parse(expression: &str) -> Result<IdedExpr, SelectorError> {
    let program = ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).parse(expression).map_err(|errors| {
        SelectorError::Syntax(errors.errors.first().map(|error| error.msg.as_str().into()).unwrap_or_default())
    })?;
    if cost::is_bounded(&program) { Ok(program) } else { Err(SelectorError::TooCostly) }
}

fn evaluate(program: &IdedExpr, device: &DeviceTraits) -> Result<bool, SelectorError> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    context.add_variable_as_val("device", device::variable(device).map_err(translate)?);
    match context.resolve(program).map_err(translate)? {
        Value::Bool(is_match) => Ok(is_match),
        other => Err(SelectorError::Runtime(format_str!("the result is of type {}, and not a bool", other.type_of()))),
    }
}

fn translate(error: ExecutionError) -> SelectorError {
    SelectorError::Runtime(match error {
        ExecutionError::IterationBudgetExceeded { .. } => return SelectorError::TooCostly,
        ExecutionError::UndeclaredReference(name) => return SelectorError::Unsupported(name.as_str().into()),
        ExecutionError::NoSuchKey(key) => format_str!("no such key: {key}"),
        ExecutionError::NoSuchOverload(_) | ExecutionError::ValuesNotComparable(..) => "no such overload".into(),
        ExecutionError::FunctionError { message, .. } => message.into(),
        other => format_str!("{other}"),
    })
}

/// The selectors that have been used, each with what it has said of each device.
#[derive(Default)]
pub(crate) struct Selectors {
    compiled: RefCell<HashMap<Str, Compiled>>,
    n_results: Cell<usize>,
}

struct Compiled {
    program: Result<IdedExpr, SelectorError>,
    results: HashMap<Shared<DeviceTraits>, Result<bool, SelectorError>>,
}

impl Selectors {
    /// Whether the expression is true of the device.
    pub(crate) fn test(&self, expression: &Str, device: &Shared<DeviceTraits>) -> Result<bool, SelectorError> {
        let mut all = self.compiled.borrow_mut();
        if let Some(result) = all.get(expression).and_then(|compiled| compiled.results.get(device)) {
            return result.clone();
        }
        if self.n_results.get() >= MAX_RESULTS || all.len() >= MAX_PROGRAMS {
            all.clear();
            self.n_results.set(0);
        }
        let new = || Compiled { program: compile(expression), results: HashMap::default() };
        let compiled = all.entry(expression.clone()).or_insert_with(new);
        let program = compiled.program.as_ref().map_err(Clone::clone)?;
        let run = || evaluate(program, device);
        let result = if cost::is_shallow(program) { run() } else { on_a_large_stack(run) };
        compiled.results.insert(device.clone(), result.clone());
        self.n_results.update(|count| count + 1);
        result
    }
}
