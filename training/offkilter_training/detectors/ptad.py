"""PTAD: a policy that learns from rewards when to raise the alarm.

Yu and Sun, "Policy-based reinforcement learning for time series anomaly detection", Engineering
Applications of Artificial Intelligence 95, 2020. The paper's workers are asynchronous (A3C); these
step together (A2C), so that a seed repeats. The paper takes one sensor and explains nothing; here
a linear forecast, which the policy never sees, gives the expected values and the evidence.
"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.distributions import Bernoulli

from offkilter.cli.output import progress_bar
from offkilter_training.detector import Detector, Settings, Verdict
from offkilter_training.episodes import Episodes, EpisodeSource
from offkilter_training.history import History, spread_evenly

EPISODE_ROWS = 48  # decisions in one episode
HELD_OUT_EPISODES = 256
MAX_WINDOWS = 8192
MIN_ERROR = 0.1
VALUE_WEIGHT = 0.5
MIN_MARGIN = 1.0  # in logits, between held-out normal rows and a threshold chosen from them


class PTADSettings(Settings):
    false_incidents_per_week: float = Field(
        0.1, gt=0, description="Not used: `alarm_probability` is this detector's threshold"
    )
    alarm_probability: float | None = Field(
        None,
        ge=1e-6,
        le=1 - 1e-6,
        description="Alarm when the policy is surer than this; higher gives fewer alarms. "
        "By default it is chosen on held-out rows",
    )
    inject_faults: bool = Field(
        False, description="Learn from made-up faults, as well as from any that are labelled"
    )
    roughen: bool = Field(
        True,
        description="Teach that a lone stray value or a slightly wider swing is no fault; "
        "the paper does not",
    )
    reward_true_alarm: float = Field(5, ge=0, description="Reward for an alarm on a faulty row")
    reward_false_alarm: float = Field(-1, lt=0, description="Reward for an alarm on a normal row")
    reward_silence: float = Field(1, ge=0, description="Reward for silence on a normal row")
    reward_miss: float = Field(-5, lt=0, description="Reward for silence on a faulty row")
    window: int = Field(25, ge=2, le=256, description="Rows and past decisions in the state")
    width: int = Field(32, ge=1, le=512, description="Units in the LSTM")
    workers: int = Field(32, ge=2, le=1024, description="Episodes played side by side")
    update_rows: int = Field(
        8, ge=1, le=EPISODE_ROWS, description="Decisions of each worker between updates"
    )
    discount: float = Field(0.5, ge=0, lt=1, description="Weight of the next row's reward")
    entropy: float = Field(0.01, ge=0, description="Weight of the bonus for exploring")
    epochs: int = Field(20, ge=1, description="The most rounds of training")
    epoch_episodes: int = Field(20, ge=1, description="Episodes of each worker in one round")
    patience: int = Field(5, ge=1, description="Stop after this many rounds with no gain")
    learning_rate: float = Field(3e-3, gt=0, description="Adam's step size")


class PTAD(Detector[PTADSettings]):
    settings_type = PTADSettings
    block_rows = 1  # each decision is part of the next row's state
    rewards: Tensor  # [faulty, alarm]
    reach: Tensor  # [sensors] how far normal rows go from the level
    forecast: Tensor  # [rows, sensors] weights of the older half of a window
    error_scale: Tensor

    def __init__(self, sensors: Sequence[str], settings: PTADSettings) -> None:
        super().__init__(sensors, settings)
        self.history_rows = settings.window - 1
        self.encoder = nn.LSTM(len(sensors) + 2, settings.width, batch_first=True)
        self.actor, self.critic = nn.Linear(settings.width, 1), nn.Linear(settings.width, 1)
        self.log_excess_weight = nn.Parameter(torch.zeros(()))
        on_normal = [settings.reward_silence, settings.reward_false_alarm]
        rewards = torch.tensor([on_normal, [settings.reward_miss, settings.reward_true_alarm]])
        # Only their ratios matter to the best policy; the step sizes suit rewards of about 1.
        self.register_buffer("rewards", rewards / rewards.abs().max())
        self.register_buffer("reach", torch.ones(len(sensors)))
        self.register_buffer("forecast", torch.zeros(settings.window // 2, len(sensors)))
        self.register_buffer("error_scale", torch.ones(len(sensors)))
        self.alarm_logit = 0.0

    def fit(self, history: History) -> None:
        settings, length = self.settings, self.history_rows + EPISODE_ROWS
        source = partial(
            EpisodeSource, history, length, inject=settings.inject_faults, roughen=settings.roughen
        )
        training, held_out = source(held_out=False), source(held_out=True).draw(HELD_OUT_EPISODES)
        self._describe_normal(history)
        self._train(training, held_out)
        self.requires_grad_(False)
        if settings.alarm_probability is None:
            self.alarm_logit = self._separating_logit(history, held_out)
        else:
            self.alarm_logit = math.log(
                settings.alarm_probability / (1 - settings.alarm_probability)
            )
        self.threshold = float(nn.functional.softplus(torch.tensor(self.alarm_logit)))

    def forward(self, rows: Tensor, weights: Tensor, memory: Tensor) -> Verdict:
        logit = self.policy(rows, memory)[0][:, None]
        actual = rows[:, -1:]
        expected = self._expected(rows)[:, None]
        # A forecast follows a step in the end, so the distance from the level counts too.
        evidence = ((actual - expected) / self.error_scale).square() + actual.square()
        decisions = _remember(memory, logit[:, 0] > self.alarm_logit)
        # This is -log P(silence), which keeps the logit's order where the probability rounds to 1.
        return Verdict(nn.functional.softplus(logit), evidence, expected, decisions)

    def first_memory(self) -> Tensor:
        return torch.zeros(self.settings.window)

    def findings(self) -> dict[str, Any]:
        return {"alarm_probability": 1 / (1 + math.exp(-self.alarm_logit))}

    def policy(self, windows: Tensor, decisions: Tensor) -> tuple[Tensor, Tensor]:
        """The alarm's logit and the state's value. Each row comes with the decision before it."""
        relative = windows / self.reach
        # Given the furthest sensor, the LSTM need not learn each kind of fault for each sensor.
        furthest = relative.abs().amax(-1, keepdim=True)
        values = 3 * torch.cat([relative, furthest], -1) / (1 + furthest)
        hidden = self.encoder(torch.cat([values, decisions[..., None]], -1))[0][:, -1]
        # An LSTM's output is bounded, so alone it would rate a wild value like a mild one.
        excess = self.log_excess_weight.exp() * (furthest[:, -1] - 1).relu()
        return (self.actor(hidden) + excess)[:, 0], self.critic(hidden)[:, 0]

    @torch.no_grad()
    def play(self, rows: Tensor, alarm_logit: float | Tensor) -> Tensor:
        """The logit of each row after the first `history_rows`, with decisions fed back."""
        decisions, logits = rows.new_zeros(len(rows), self.settings.window), []
        for windows in self._windows(rows).unbind(1):
            logits.append(self.policy(windows, decisions)[0])
            decisions = _remember(decisions, logits[-1] > alarm_logit)
        return torch.stack(logits, 1)

    def _train(self, source: EpisodeSource, held_out: Episodes) -> None:
        """Keep the round whose greedy policy earns most on the held-out episodes."""
        settings = self.settings
        optimizer = torch.optim.Adam(self.parameters(), settings.learning_rate, fused=True)
        best_reward, best_epoch, best_state = -math.inf, 0, copy.deepcopy(self.state_dict())
        with progress_bar("Training", settings.epochs) as advance:
            for epoch in range(settings.epochs):
                for _ in range(settings.epoch_episodes):
                    self._learn_from(source.draw(settings.workers), optimizer)
                alarms = self.play(held_out.rows, 0.0) > 0
                reward = float(self._reward(held_out.labels[:, self.history_rows :], alarms).mean())
                advance(1)
                if reward > best_reward:
                    best_reward, best_epoch = reward, epoch
                    best_state = copy.deepcopy(self.state_dict())
                elif epoch - best_epoch >= settings.patience:
                    break
        self.load_state_dict(best_state)

    def _learn_from(self, episodes: Episodes, optimizer: torch.optim.Optimizer) -> None:
        """Each worker plays one episode. All pool their gradients every `update_rows` rows."""
        windows, labels = self._windows(episodes.rows), episodes.labels[:, self.history_rows :]
        decisions = windows.new_zeros(len(windows), self.settings.window)
        for start in range(0, EPISODE_ROWS, self.settings.update_rows):
            end = min(start + self.settings.update_rows, EPISODE_ROWS)
            with torch.no_grad():
                states = [decisions]
                for row in range(start, end):
                    logit, _ = self.policy(windows[:, row], decisions)
                    decisions = _remember(decisions, logit.sigmoid().bernoulli())
                    states.append(decisions)
                # An episode is cut from a longer series, so its last state stands for the next.
                _, future = self.policy(windows[:, min(end, EPISODE_ROWS - 1)], decisions)
                played = torch.stack(states, 1)
                alarms = played[:, 1:, -1]
                returns = self._reward(labels[:, start:end], alarms)
                for step in reversed(range(end - start)):
                    future = returns[:, step] = returns[:, step] + self.settings.discount * future

            logit, value = self.policy(
                windows[:, start:end].flatten(0, 1), played[:, :-1].flatten(0, 1)
            )
            choice, advantage = Bernoulli(logits=logit), returns.flatten() - value
            loss = (
                -choice.log_prob(alarms.flatten()) * advantage.detach()
                + VALUE_WEIGHT * advantage.square()
                - self.settings.entropy * choice.entropy()
            )
            optimizer.zero_grad()
            loss.mean().backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()

    def _reward(self, labels: Tensor, alarms: Tensor) -> Tensor:
        return self.rewards[labels.long(), alarms.long()]

    def _windows(self, rows: Tensor) -> Tensor:
        """[episodes, rows, sensors] -> [episodes, decisions, window, sensors]"""
        return rows.unfold(1, self.settings.window, 1).mT

    def _expected(self, windows: Tensor) -> Tensor:
        """From each sensor's own older rows, so that a new fault sways no expected value."""
        return (windows[:, : len(self.forecast)] * self.forecast).sum(1)

    def _describe_normal(self, history: History) -> None:
        """Measure each sensor's reach, and fit the forecast by ridge regression."""
        length = self.settings.window
        windows = history.windows(spread_evenly(history.ends(length), MAX_WINDOWS), length)
        older, actual = windows[:, : len(self.forecast)].double(), windows[:, -1]
        self.reach = actual.abs().quantile(0.999, dim=0).clamp(min=1)
        ridge = len(self.forecast) * torch.eye(len(self.forecast)).to(older)
        squares = torch.einsum("wis,wjs->sij", older, older) + ridge
        products = (older * actual[:, None]).sum(0).T
        self.forecast = (
            torch.linalg.solve(squares, products[..., None])[..., 0].T.float().contiguous()
        )
        errors = actual - self._expected(windows)
        self.error_scale = errors.square().mean(0).sqrt().clamp(min=MIN_ERROR)

    def _separating_logit(self, history: History, held_out: Episodes) -> float:
        """Halfway from the highest held-out normal row to a typical fault, and at least 0.

        The logits level off, so extending their tail, as for other detectors, overshoots faults.
        """
        length = self.settings.window
        ends = spread_evenly(history.ends(length, held_out=True), MAX_WINDOWS)
        windows = history.windows(ends, length)
        normal = float(self.policy(windows, windows.new_zeros(len(ends), length))[0].max())
        on_faults = self.play(held_out.rows, normal)[held_out.labels[:, self.history_rows :]]
        fault = float(on_faults.median()) if len(on_faults) else normal
        return max(0.0, normal + MIN_MARGIN, (normal + fault) / 2)


def _remember(decisions: Tensor, alarm: Tensor) -> Tensor:
    return torch.cat([decisions[:, 1:], alarm[:, None].to(decisions.dtype)], 1)
