"""examples/language_model on the CPU, with a tiny Llama of random weights."""

import importlib
import os
import sys

import pytest
from conftest import BUILD, ROOT, need

os.environ["HF_HUB_OFFLINE"] = "1"
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sys.path[:0] = [str(BUILD / "python"), str(ROOT / "examples" / "language_model")]
llama, generate = map(importlib.import_module, ("llama", "generate"))

TINY = generate.SMOLLM2_135M | {
    "vocab_size": 400,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "initializer_range": 0.2,  # Large enough that attention is far from uniform.
}
CAPACITY, TOP_K, TEMPERATURE = 160, 5, 0.7


def prompt_of(length):
    return torch.randint(TINY["vocab_size"], (length,), generator=torch.Generator().manual_seed(length)).tolist()


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """An empty one, so that whatever is compiled leaves a new file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WEFT_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(1)
    made = transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY))
    for name, weight in made.named_parameters():
        if "norm" in name:  # They start as ones, which would hide a gain that is left out.
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    made.save_pretrained(path := tmp_path_factory.mktemp("model"))
    words = {f"w{index}": index for index in range(TINY["vocab_size"])}
    tokenizers = importlib.import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(path)
    return path


@pytest.fixture(scope="module")
def peer(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


@pytest.fixture(scope="module")
def model(peer, cache):
    need("cpu")
    return llama.Llama(peer, CAPACITY, TOP_K, TEMPERATURE)


def test_a_new_prompt_length_compiles_nothing(model, cache):
    list(model.generate(prompt_of(7), 2, seed=0))
    compiled = set(cache.rglob("*"))
    assert compiled
    for length in (1, 2, 16, 33, 150):
        list(model.generate(prompt_of(length), 2, seed=0))
        assert set(cache.rglob("*")) == compiled, length


@pytest.mark.parametrize("length", [140, 1, 16, 29])
def test_the_logits_of_prefill_and_decode_agree(model, peer, length):
    """Each runs over the end of a page. All but the first find an earlier sequence in the cache."""
    tokens = prompt_of(length)
    for token in model.generate(prompt_of(length), 20, seed=0):
        torch.testing.assert_close(model.logits, peer(torch.tensor([tokens])).logits[:, -1], atol=1e-4, rtol=0)
        assert token in model.logits.topk(TOP_K).indices
        tokens.append(token)


def test_sampling_is_seeded(model):
    first, other, again = (list(model.generate(prompt_of(7), 20, seed)) for seed in (1, 2, 1))
    assert first == again != other


def test_sampling_follows_the_softmax_of_the_top_k(model):
    logits = torch.full((1, TINY["vocab_size"]), 0.9)
    words, draws = [399, 3, 0, 250, 17], 4000
    logits[0, words] = torch.tensor([2.5, 2.0, 1.5, 1.2, 1.0])
    lengths = torch.arange(draws, dtype=torch.int32).unsqueeze(1)
    drawn = torch.cat([model.sample(logits, TEMPERATURE, torch.tensor([1]), length.clone()) for length in lengths])
    assert set(drawn.tolist()) == set(words)
    shares = drawn.bincount()[words] / draws
    torch.testing.assert_close(shares, (logits[0, words] / TEMPERATURE).softmax(0), atol=0.03, rtol=0)


@pytest.mark.parametrize("length", [0, 159])
def test_a_prompt_that_does_not_fit_is_refused(model, length):
    with pytest.raises(ValueError, match="room for 2 more in a cache of 160"):
        next(model.generate(prompt_of(length), 2, seed=0))


@pytest.mark.parametrize("change", [{"mlp_bias": True}, {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}])
def test_another_architecture_is_refused(change):
    with pytest.raises(ValueError, match="must"):
        llama.rope_theta(transformers.LlamaConfig(**TINY | change))


def test_wrong_logits_are_noticed(peer):
    tokens = prompt_of(7)
    logits = peer(torch.tensor([tokens])).logits[0, -3:]
    assert generate.compare_logits(peer, tokens, logits)
    logits[2, 5] += 0.01
    assert not generate.compare_logits(peer, tokens, logits)


@pytest.mark.parametrize("is_random", [False, True])
def test_the_command(model, folder, monkeypatch, capsys, is_random):
    monkeypatch.setattr(generate, "SMOLLM2_135M", TINY)
    words = ["--random" if is_random else folder, "--device", "cpu", "--prompt", "w5 w6 w7", "--top-k", TOP_K]
    monkeypatch.setattr(sys, "argv", ["generate.py", *map(str, words), "--tokens", "4", "--capacity", str(CAPACITY)])
    assert generate.main() == 0
    printed = capsys.readouterr().out
    assert f"Tokens a second, for 4 after a prompt of {8 if is_random else 3}," in printed
    if not is_random:
        assert printed.split()[:4] == [f"w{token}" for token in model.generate([5, 6, 7], 4, seed=0)]
