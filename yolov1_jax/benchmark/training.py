"""The speed of training, through the parts that a real run uses."""

import sys
from typing import Any

import jax

from yolov1_jax import devices
from yolov1_jax.benchmark.arithmetic import matrix_flops
from yolov1_jax.benchmark.timing import median_seconds
from yolov1_jax.models.network import Variables
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.loop import batches
from yolov1_jax.training.parallel import compile_step, make_layout, state_shapes
from yolov1_jax.training.preflight import require_runnable
from yolov1_jax.training.run import first_state, make_task


class Training:
    """A run that has made its first step."""

    def __init__(self, experiment: Experiment) -> None:
        require_runnable(experiment)
        devices.keep_compiled_programs()
        self.task, self._size = make_task(experiment), experiment.batch_size
        trainer = experiment.trainer(self.task.blueprint, self.task.examples)
        self._layout = make_layout(state_shapes(trainer, self.task.blueprint), experiment.devices.split_dense)
        self._state = self._layout.place(first_state(experiment, self.task.blueprint, trainer))
        self._update = compile_step(trainer, self._layout, experiment.image_size)
        self._supply = batches(experiment, self.task, self._layout, range(sys.maxsize))
        self._batch = next(self._supply)
        self._steps(1, fresh=False)

    def images_per_second(self, budget: float, *, end_to_end: bool) -> float:
        """With a new batch from the files in every step, or with one that stays on the devices."""
        count = 1 if jax.default_backend() == "cpu" else 20  # a run waits for its devices only when it logs
        return count * self._size / median_seconds(lambda: self._steps(count, end_to_end), budget)

    def flops_per_image(self) -> float:
        return (
            matrix_flops(jax.make_jaxpr(self._update)(self._state, self._batch).jaxpr) * jax.device_count() / self._size
        )

    def stop(self) -> Variables:
        """Frees all but the weights."""
        self._supply.close()
        weights: Any = self._layout.whole(self._layout.assemble(self._state).weights)
        del self._state, self._batch
        return weights

    def _steps(self, count: int, fresh: bool) -> None:
        for _ in range(count):
            self._state, _figures = self._update(self._state, next(self._supply) if fresh else self._batch)
        jax.block_until_ready(self._state)
