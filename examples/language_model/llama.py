"""A Llama model whose arithmetic is all in the kernels of llama.weft. PyTorch only holds the arrays."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import weft

PAGE_TOKENS = 16

program = weft.load(Path(__file__).with_name("llama.weft"))


def rope_theta(config: Any) -> float:
    """The base of the rotary embedding. A model that the kernels would get wrong is refused."""
    if config.model_type != "llama" or config.hidden_act != "silu" or config.attention_bias or config.mlp_bias:
        raise ValueError("the model must be a Llama with SiLU and without biases")
    rope = getattr(config, "rope_parameters", None) or config.rope_scaling or {"rope_theta": config.rope_theta}
    if rope.get("rope_type", "default") != "default":
        raise ValueError("the model's rotary embedding must not be scaled")
    return float(rope["rope_theta"])


class Llama:
    """Takes the weights of a model of transformers, where they lie, for one sequence of up to `capacity` tokens."""

    def __init__(self, model: Any, capacity: int, top_k: int = 40, temperature: float = 0.7) -> None:
        config, device = model.config, model.device
        theta = torch.tensor(rope_theta(config), device=device)
        self.rotary = program.kernel("rotary_tables", define={"L": capacity, "D": config.head_dim})(theta)
        self.epsilon, self.head_size = config.rms_norm_eps, config.head_dim
        self.capacity, self.temperature = capacity, temperature
        self.weights = model.state_dict()

        pages = -(-capacity // PAGE_TOKENS)
        shape = (pages, PAGE_TOKENS, config.num_key_value_heads, self.head_size)
        self.layers = []
        for layer in model.model.layers:
            arrays = {name.split(".")[-2]: weight for name, weight in layer.state_dict().items()}
            arrays["qkv_proj"] = torch.cat([arrays["q_proj"], arrays["k_proj"], arrays["v_proj"]])
            arrays["keys"], arrays["values"] = torch.zeros(2, *shape, dtype=model.dtype, device=device)
            self.layers.append(arrays)
        # A server would hand out pages as they fall free. Here they are shuffled, since any order will do.
        self.table = torch.randperm(pages, generator=torch.Generator().manual_seed(0)).to(device, torch.int32)

        # What changes from one step to the next is on the device, so every decode step makes the same calls.
        self.token, self.length = (torch.zeros(1, dtype=torch.int32, device=device) for _ in range(2))
        self.seed = torch.zeros(1, dtype=torch.int64, device=device)
        self.logits = torch.zeros(1, config.vocab_size, dtype=model.dtype, device=device)
        self.sample = program.kernel("sample", define={"K": top_k})
        names = "embed", "norm_linear", "rotate_and_cache", "causal_attention", "add_linear", "norm_swiglu"
        self.for_any_length = {name: program.kernel(name, dynamic="S") for name in names}

        self.calls: list[Callable[[], Any]] = []
        self.step: Callable[[], None] = self.repeat_calls
        if device.type == "cuda":
            self.capture_step()
        else:
            self.bind_step()

    def run_layers(self, call: Callable[..., Any], tokens: Any, is_prefill: bool) -> Any:
        """The hidden states of the last tokens of the sequence. `call` runs a kernel, given its name."""
        x = call("embed", tokens, self.weights["model.embed_tokens.weight"])
        for layer in self.layers:
            cache = self.length, self.table, layer["keys"], layer["values"]
            heads = call("norm_linear", x, layer["input_layernorm"], self.epsilon, layer["qkv_proj"])
            q, k, v, *_ = call("rotate_and_cache", heads.unflatten(1, (-1, self.head_size)), *self.rotary, *cache)
            attended = call("causal_attention", q, k, v) if is_prefill else call("paged_attention", q, *cache)
            call("add_linear", x, attended.flatten(1), layer["o_proj"])
            gain = layer["post_attention_layernorm"]
            hidden = call("norm_swiglu", x, gain, self.epsilon, layer["gate_proj"], layer["up_proj"])
            call("add_linear", x, hidden, layer["down_proj"])
        return x

    def bind_step(self) -> None:
        """Runs one decode step, and keeps its calls. They hold the arrays that lie between the kernels."""

        def call(name: str, *inputs: Any, **outputs: Any) -> Any:
            self.calls.append(getattr(program, name).bind(*inputs, **outputs))
            return self.calls[-1]()

        call("lengthen", self.length)
        x = self.run_layers(call, self.token, is_prefill=False)
        call("norm_linear", x, *self.head(), Y=self.logits)
        self.calls.append(self.sample.bind(self.logits, self.temperature, self.seed, self.length, token=self.token))
        self.calls[-1]()

    def head(self) -> tuple[Any, float, Any]:
        return self.weights["model.norm.weight"], self.epsilon, self.weights["lm_head.weight"]

    def repeat_calls(self) -> None:
        for call in self.calls:
            call()

    def capture_step(self) -> None:
        """Makes the step a CUDA graph. A bound call keeps its stream, so it is bound on the one that is captured."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self.bind_step()
        with torch.cuda.graph(graph, stream=stream):
            self.repeat_calls()
        self.step = graph.replay

    def prefill(self, prompt: Sequence[int]) -> None:
        """Starts a sequence. Like `step`, it leaves the next token's `logits`, and a `token` drawn from them."""
        self.length.fill_(len(prompt))
        tokens = torch.tensor(prompt, dtype=torch.int32, device=self.token.device)
        x = self.run_layers(lambda name, *inputs: self.for_any_length[name](*inputs), tokens, is_prefill=True)
        program.norm_linear(x[-1:], *self.head(), Y=self.logits)
        self.sample(self.logits, self.temperature, self.seed, self.length, token=self.token)

    def generate(self, prompt: Sequence[int], count: int, seed: int) -> Iterator[int]:
        """Gives `count` tokens that follow the prompt. As each is given, `logits` is what it was drawn from."""
        if not prompt or len(prompt) + count > self.capacity:
            raise ValueError(
                f"a prompt must have a token, and leave room for {count} more in a cache of {self.capacity}"
            )
        self.seed.fill_(seed)
        for index in range(count):
            if index == 0:
                self.prefill(prompt)
            else:
                self.step()
            yield int(self.token)
