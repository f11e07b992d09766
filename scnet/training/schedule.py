"""What happens at which step. Steps count from 1: step N leaves weights updated N times."""

from dataclasses import dataclass
from math import cos, pi

from scnet.config import Config

WARMUP_START = 0.01
DECAY = 0.1


@dataclass(frozen=True)
class Schedule:
    config: Config
    steps_per_epoch: int

    @property
    def length(self) -> int:
        return self.config.schedule_length(self.steps_per_epoch)

    @property
    def last_step(self) -> int:
        return min(self.length, self.config.train.max_steps or self.length)

    def rate(self, step: int) -> float:
        recipe = self.config.optimizer
        epoch = (step - 1) * recipe.span / self.length
        warmth = min(1.0, epoch / recipe.warmup) if recipe.warmup else 1.0
        if recipe.schedule == "cosine" and epoch > recipe.warmup:
            angle = pi * (epoch - recipe.warmup) / (recipe.span - recipe.warmup)
            return recipe.lr * (recipe.floor + (1 - recipe.floor) * (1 + cos(angle)) / 2)
        decays = sum(epoch >= m for m in recipe.milestones) if recipe.schedule == "steps" else 0
        return recipe.lr * (WARMUP_START + (1 - WARMUP_START) * warmth) * DECAY**decays

    def validates(self, step: int) -> bool:
        return step % (self.config.train.eval_every * self.steps_per_epoch) == 0

    def saves(self, step: int) -> bool:
        return step % self.config.train.checkpoint_every == 0 or step == self.last_step

    def logs(self, step: int) -> bool:
        return step % self.config.train.log_every == 0 or self.validates(step) or self.saves(step)
