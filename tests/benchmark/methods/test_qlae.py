"""QLAE's loss, weight decay, and what becomes of an encoder without a variance."""

import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score
from torch.nn import functional

from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.beta_vae import BetaVae
from disbench.benchmark.priors.base import PRIORS
from disbench.benchmark.randomness import Streams
from disbench.benchmark.run import RunSpec
from disbench.benchmark.scoring.inference import Inference, NonFiniteRepresentation
from disbench.benchmark.scoring.inputs import MetricInputs
from disbench.benchmark.scoring.metric import METRICS
from disbench.benchmark.scoring.representation import Representation
from disbench.benchmark.training.stack import Stack
from disbench.storage.workspace.arrays import read_pictures, read_tensors
from disbench.storage.workspace.files import read_parquet
from disbench.storage.workspace.results import PICTURES, REPRESENTATION, WEIGHTS
from support.studies import rows, run_inline
from support.training import GreyImages, assert_same_state, plain_network, small_run, updated

UNEQUAL = {"quantization_weight": 0.3, "commitment_weight": 0.07}


def test_loss_and_gradients_match_the_chain_rule_written_out():
    runs = [small_run("qlae", seed=seed, settings=UNEQUAL) for seed in range(2)]
    stack = updated(runs, 3)
    terms = stack.backpropagate()
    for index in range(2):
        weights = {k: w[index].detach().double().requires_grad_() for k, w in stack.weights.items()}
        batch = Streams.of(index).after(3).integers("batch", (8,), 40)
        images, values = GreyImages().pixels[batch].flatten(1).double(), weights["prior.values"]
        z = plain_network(weights, "encoder", images)[:, :4]
        code, values.grad = torch.zeros_like(z), torch.zeros_like(values)
        with torch.no_grad():
            for row, latent in np.ndindex(8, 4):
                best = min(range(10), key=lambda v: abs(values[latent, v] - z[row, latent]))
                code[row, latent] = values[latent, best]
                values.grad[latent, best] += 0.3 * 2 * (values[latent, best] - z[row, latent]) / 32
        logits = plain_network(weights, "decoder", code.requires_grad_())
        error = functional.binary_cross_entropy_with_logits(logits, images)
        error.backward()
        gap = (z - code).detach()
        z.backward(code.grad + 0.07 * 2 * gap / 32)

        expected = error.item() + 0.37 * gap.square().mean().item()
        assert terms["loss"][index].item() == pytest.approx(expected, rel=1e-5)
        assert terms["reconstruction_loss"][index].item() == pytest.approx(256 * error.item())
        for name, weight in weights.items():
            found = stack.weights[name].grad[index].double()
            torch.testing.assert_close(found, weight.grad, rtol=1e-3, atol=1e-7)


def test_each_run_decays_as_under_adamw():
    decays = [0, 3, 40]
    stack = Stack([small_run("qlae", decay) for decay in decays], GreyImages())
    copies = {
        (name, index): weight[index].detach().clone()
        for name, weight in stack.weights.items()
        for index in range(3)
    }
    groups = [
        {"params": [copy], "weight_decay": decays[index] if name.endswith(".weight") else 0}
        for (name, index), copy in copies.items()
    ]
    adamw = torch.optim.AdamW(groups, lr=1e-3)
    for step in range(1, 5):
        stack.backpropagate()
        for (name, index), copy in copies.items():
            copy.grad = stack.weights[name].grad[index].clone()
        stack.configure_optimizers().zero_grad()
        for group in adamw.param_groups:
            group["eps"] = 1e-8 / (1 - 0.999**step) ** 0.5  # as TensorFlow has it
        adamw.step()
        stack.update()
    for (name, index), copy in copies.items():
        torch.testing.assert_close(stack.weights[name][index], copy, rtol=0, atol=1e-6)


def test_a_stack_mates_decay_changes_no_bit():
    calm, mixed = (updated([small_run("qlae", 0), small_run("qlae", d)], 3) for d in (0, 40))
    assert_same_state(calm.run_state(0), mixed.run_state(0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strength": 1000}, "below 1000"),
        ({"model": {"noise_correlation": 0.5}}, "adds no noise"),
        ({"prior": PRIORS.get("student_t")()}, "its loss has no prior"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        small_run("qlae", **changes).check((1, 16, 16))


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_setting_may_not_hide_the_decay_hook():
    class Hiding(BetaVae):
        weight_decay: float = 0.1

    usual = small_run("beta_vae")
    with pytest.raises(InputError, match="another name"):
        RunSpec(Hiding(), usual.architecture, usual.training, 0).check((1, 16, 16))


def test_the_decoder_sees_only_the_codebook():
    model, seen = small_run("qlae").initial_model((1, 16, 16)), []
    model.decoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.generate(200, Streams.of(0))
    model.decode(torch.linspace(-1, 1, 200)[:, None].expand(-1, 4))
    for latents in seen:
        assert torch.equal(latents[:, 0].unique(), torch.linspace(-0.5, 0.5, 10))
    assert model.prior.log_density(seen[0]).tolist() == pytest.approx([-4 * np.log(10)] * 200)


def test_rounding_hides_no_broken_encoder():
    model = small_run("qlae").initial_model((1, 16, 16))
    model.encoder[-1].bias.data[0] = float("inf")
    with pytest.raises(NonFiniteRepresentation):
        Inference(model, GreyImages()).table()


def test_infomec_counts_the_values_of_a_discrete_table():
    run = small_run("qlae")
    table = Inference.of(run, updated([run], 1).final_weights(0), GreyImages()).table(0, 400, 0)
    stored = Representation.from_columns(table.to_columns())
    scores = METRICS.get("infomec")(num_train=400).evaluate(MetricInputs(stored, None))
    shares = np.array(
        [
            [mutual_info_score(factor, code.astype(str)) for code in table.mean.T]
            / np.float64(mutual_info_score(factor, factor))
            for factor in table.factors.T
        ]
    )
    assert scores[0].value == pytest.approx((3 * np.mean(shares.max(0) / shares.sum(0)) - 1) / 2)


def test_both_methods_reach_stored_scores(workspace):
    few = {"num_train": 200}
    metrics = {"mig": few, "elbo": {"num_images": 64}, "factor_vae_score": few | {"num_test": 50}}
    run_inline(workspace, methods={"ada_gvae": {}, "qlae": {}}, seeds=1, metrics=metrics)
    query = (
        "select method, representation, metric, value, reason from scores join runs using (run_id)"
    )
    scores = rows(workspace, query)
    assert all((value is None) == bool(reason) for *_, value, reason in scores)
    assert sum(method == "ada_gvae" and value is not None for method, _, _, value, _ in scores) == 8
    qlae = {(kind, name): value for method, kind, name, value, _ in scores if method == "qlae"}
    assert len(qlae) == 8
    assert {key for key, value in qlae.items() if value is not None} == {
        ("mean", name) for name in ("mig", "factor_vae_score", "reconstruction_loss")
    }

    ((run_id,),) = rows(workspace, "select run_id from runs where method = 'qlae'")
    folder = workspace.run(run_id)
    table, values = read_parquet(folder / REPRESENTATION)[0], read_tensors(folder / WEIGHTS)[0]
    assert not any(name.startswith("logvar") for name in table.column_names)
    assert np.isin(table["mean_1"].to_numpy(), values["prior.values"][1]).all()
    assert read_pictures(folder / PICTURES).keys() == {"reconstructions", "samples", "traversals"}
