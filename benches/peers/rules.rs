//! One rule, in each engine.

use std::path::Path;

use remand_benches::{Result, Rule};

const RHAI: &str = r#"fn decide(class, code, message, payload) {
    if class == "fatal" { 4 } else if code == "sink.unique" { 1 } else if message.contains("timeout") { 2 } else { 3 }
}"#;
const LUA: &str = r#"return function(class, code, message, payload)
    if class == "fatal" then return 4 elseif code == "sink.unique" then return 1
    elseif string.find(message, "timeout", 1, true) then return 2 else return 3 end
end"#;

pub(crate) fn extism<'a>(module: &Path, payload: &'a str) -> Result<Rule<'a>> {
    let mut plugin = extism::Plugin::new(std::fs::read(module)?, [], false)?;
    let mut input = [0; 1024];
    Ok(Box::new(move |class, code, message| {
        let input = postcard::to_slice(&(class.as_str(), code, message, payload), &mut input);
        let Ok(input) = input else { return 0 };
        plugin.call::<&[u8], &[u8]>("decide", input).map_or(0, |answer| answer[0])
    }))
}

pub(crate) fn rhai(payload: &str) -> Result<Rule<'_>> {
    let interpreter = rhai::Engine::new();
    let (script, mut scope) = (interpreter.compile(RHAI)?, rhai::Scope::new());
    Ok(Box::new(move |class, code, message| {
        let arguments = [class.as_str(), code, message, payload].map(rhai::ImmutableString::from);
        let options = rhai::CallFnOptions::new().eval_ast(false);
        let decided =
            interpreter.call_fn_with_options(options, &mut scope, &script, "decide", arguments);
        decided.unwrap_or(0i64) as u8
    }))
}

pub(crate) fn lua(payload: &str) -> Result<Rule<'_>> {
    let interpreter = mlua::Lua::new();
    let function: mlua::Function = interpreter.load(LUA).eval()?;
    Ok(Box::new(move |class, code, message| {
        // A function does not keep its interpreter alive.
        let _alive = &interpreter;
        function.call((class.as_str(), code, message, payload)).unwrap_or(0)
    }))
}
