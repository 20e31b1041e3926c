//! The names that Kineto gives to calls of Python functions.

use model::Frame;

/// Kineto cuts the folders of `sys.path` off each file, so only its first word shows that a file is a library's.
const PACKAGES: &str = "torch torchvision torchaudio torchrec torchao torchmetrics functorch triton numpy scipy pandas \
    sklearn PIL sympy transformers diffusers accelerate datasets tokenizers safetensors peft trl timm einops lightning \
    pytorch_lightning lightning_fabric deepspeed megatron transformer_engine apex flash_attn flashinfer xformers \
    bitsandbytes fbgemm_gpu vllm sglang aiter ray tqdm wandb hydra omegaconf zmq IPython ipykernel tornado typing_extensions";
const STANDARD_LIBRARY: &str = "abc argparse ast asyncio codecs collections concurrent contextlib copy copyreg ctypes \
    dataclasses encodings enum functools genericpath importlib inspect json linecache logging multiprocessing os pathlib \
    pickle posixpath queue random re runpy selectors signal socket subprocess threading traceback types typing warnings \
    weakref _collections_abc _weakrefset";

/// `name` is like `torch/nn/linear.py(130): forward`, `nn.Module: Linear_0` or `<built-in function len>`.
pub fn frame(name: &str) -> Frame {
    if let Some(class) = name.strip_prefix("nn.Module: ") {
        return Frame::Module { id: 0, class: class.into() };
    }
    let in_a_file = name
        .rsplit_once("): ")
        .and_then(|(place, function)| Some((place.rsplit_once('(')?.0, function)));
    let (file, function) = match in_a_file {
        Some((file, function)) => (full_path(file), function.to_owned()),
        None => (Frame::BUILT_IN_FILE.into(), built_in_name(name)),
    };
    // Kineto gives the line at which the function is defined, and not the one that was running. So no line is known.
    Frame::Python { file, function, line: 0 }
}

fn full_path(file: &str) -> String {
    let first_word = file.split(['/', '.']).next().unwrap_or_default();
    let is_in = |list: &str| list.split_whitespace().any(|name| name == first_word);
    if is_in(PACKAGES) {
        format!(".../site-packages/{file}")
    } else if is_in(STANDARD_LIBRARY) {
        format!(".../lib/python3.x/{file}")
    } else {
        file.into()
    }
}

/// A method's name has the address of its object, which would make a new frame for every tensor.
fn built_in_name(name: &str) -> String {
    let words = Vec::from_iter(name.trim_matches(['<', '>']).split(' '));
    match words[..] {
        ["built-in", "method", method, "of", "type" | "PyCapsule", ..] => method.into(),
        ["built-in", "method", method, "of", class, ..] => format!("{class}.{method}"),
        ["built-in", _, function, ..] => function.into(),
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_a_file_and_a_function_but_no_line() {
        for (name, file, function) in [
            ("models/net (old).py(12): forward", "models/net (old).py", "forward"),
            ("torch/nn/linear.py(130): forward", ".../site-packages/torch/nn/linear.py", "forward"),
            ("queue.py(154): get", ".../lib/python3.x/queue.py", "get"),
            (
                "<built-in method item of Tensor object at 0x7f00>",
                Frame::BUILT_IN_FILE,
                "Tensor.item",
            ),
            ("<built-in function sleep>", Frame::BUILT_IN_FILE, "sleep"),
        ] {
            assert_eq!(
                frame(name),
                Frame::Python { file: file.into(), function: function.into(), line: 0 }
            );
        }
    }
}
