"""Generates text with a Llama model in Weft, and compares its logits and its speed with those of transformers.

The exit status is 1 if the logits disagree, and 2 if the model cannot be run.
"""

import argparse
import copy
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
import weft
from llama import Llama

SMOLLM2_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000.0,
    "tie_word_embeddings": True,
}
TIMED_RUNS = 3


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    add("--random", action="store_true", help="take random weights of the default model's shape, and no files")
    add("--prompt", default="Why is the sky blue?", help="with --random, each of its bytes is a token")
    add("--seed", type=int, default=0, help="for sampling, and for random weights")
    add("--tokens", type=positive, default=64, help="how many to generate")
    add("--capacity", type=positive, default=1024, help="how many tokens the KV cache holds, which is compiled in")
    add("--top-k", type=positive, default=40, help="how many of the likeliest tokens to draw from")
    add("--temperature", type=float, default=0.7, help="what the logits are divided by")
    add("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu", help="where")
    add("--dtype", choices=("float32", "bfloat16"), help="if None, float32 on the CPU and bfloat16 on CUDA")
    options = parser.parse_args()
    if not options.temperature > 0:
        parser.error("the temperature must be above 0; --top-k 1 takes the likeliest token")
    return options


def load(options: argparse.Namespace) -> tuple[Any, Any]:
    """The model of transformers, and its tokenizer if it has one."""
    dtype = getattr(torch, options.dtype or ("bfloat16" if options.device == "cuda" else "float32"))
    models = transformers.AutoModelForCausalLM
    if options.random:
        torch.manual_seed(options.seed)
        with torch.device(options.device):
            return models.from_config(transformers.LlamaConfig(**SMOLLM2_135M), dtype=dtype).eval(), None
    model = models.from_pretrained(options.model, dtype=dtype).to(options.device)
    return model, transformers.AutoTokenizer.from_pretrained(options.model)


def encode(tokenizer: Any, prompt: str) -> list[int]:
    if tokenizer is None:
        return list(prompt.encode())
    if tokenizer.chat_template is None:
        return list(tokenizer.encode(prompt))
    chat = [{"role": "user", "content": prompt}]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"])


def compare_logits(peer: Any, tokens: list[int], logits: Any) -> bool:
    """Whether `logits`, of the last of the tokens, are about as near to float32's as the peer's own type allows."""
    inputs = torch.tensor([tokens], device=peer.device)
    wanted = copy.deepcopy(peer).float()(inputs).logits[0, -len(logits) :]
    errors = (logits - wanted).abs().amax(1)
    print(f"The logits reach {wanted.abs().max():.1f}. Their largest difference from transformers in float32 is")
    print(f"  {errors[0]:.1e} in prefill, and {errors.max():.1e} with {len(logits) - 1} steps of decode")
    allowed = 1e-4 * wanted.abs().max()
    if peer.dtype != torch.float32:
        rounding = (peer(inputs).logits[0, -len(logits) :] - wanted).abs().max()
        print(f"  {rounding:.1e} for transformers itself in {peer.dtype}")
        allowed += 2 * rounding
    return bool(errors.max() <= allowed)


def compare_speed(model: Llama, peer: Any, prompt: list[int], options: argparse.Namespace) -> None:
    """Times whole generations, with their prefill. The two take turns, so that a busy machine slows both."""
    inputs = torch.tensor([prompt], device=peer.device)
    settings = {"do_sample": True, "top_k": options.top_k, "temperature": options.temperature, "eos_token_id": None}
    peer.generation_config = transformers.GenerationConfig(**settings)
    runs: dict[str, Callable[[int], list[int]]] = {
        "Weft": lambda count: list(model.generate(prompt, count, options.seed)),
        "transformers": lambda count: peer.generate(inputs, max_new_tokens=count)[0, len(prompt) :].tolist(),
    }
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for run in runs.values():
        run(min(2, options.tokens))
    for _ in range(TIMED_RUNS):
        for name, run in runs.items():
            start = time.perf_counter()
            rates[name].append(len(run(options.tokens)) / (time.perf_counter() - start))
    print(f"Tokens a second, for {options.tokens} after a prompt of {len(prompt)}, in {peer.dtype} on {peer.device}:")
    for name, found in rates.items():
        print(f"  {name:12} {statistics.median(found):7.1f}  ({min(found):.1f} to {max(found):.1f})")


def main() -> int:
    options = parse_options()
    torch.set_grad_enabled(False)
    peer, tokenizer = load(options)
    prompt = encode(tokenizer, options.prompt)
    model = Llama(peer, options.capacity, options.top_k, options.temperature)

    tokens, logits = [], []
    for token in model.generate(prompt, options.tokens, options.seed):
        tokens.append(token)
        logits.append(model.logits.clone())
    if tokenizer is not None:
        print(tokenizer.decode(list(itertools.takewhile(lambda token: token != tokenizer.eos_token_id, tokens))), "\n")

    agrees = compare_logits(peer, prompt + tokens[:-1], torch.cat(logits))
    print("The logits agree." if agrees else "The logits disagree.")
    compare_speed(model, peer, prompt, options)
    return 0 if agrees else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, weft.Error) as error:
        print(f"generate.py: {error}", file=sys.stderr)
        sys.exit(2)
