#!/usr/bin/env python
"""Stands where the `cntk` program would, which the wheel lacks: it takes the same `key=value` arguments.

It trains a small classifier on three spirals with CNTK's own learners, on one rank or on several.
"""

import os
import sys
import warnings

import numpy as np

warnings.filterwarnings("ignore", module="cntk")  # that it knows no Linux but Ubuntu, and finds no GPU
import cntk  # noqa: E402


def read_settings(arguments):
    """The lines of `configFile`, and over them the arguments."""
    given = dict(argument.split("=", 1) for argument in arguments)
    with open(given["configFile"]) as config:
        lines = [line.partition("#")[0].replace(" ", "").strip() for line in config]
    return {**dict(line.split("=", 1) for line in lines if line), **given}


def spirals(random, count):
    labels = random.randint(3, size=count)
    radius = random.uniform(0.2, 2, size=count)
    angle = 2 * np.pi * labels / 3 + 1.2 * radius + random.normal(scale=0.25, size=count)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return points.astype("float32"), np.eye(3, dtype="float32")[labels]


def train(settings, rank, ranks):
    random = np.random.RandomState(7)
    points, labels = spirals(random, 1000)
    x, y = cntk.input_variable(2), cntk.input_variable(3)
    first, second = (random.normal(scale=0.5, size=shape).astype("float32") for shape in ((2, 16), (16, 3)))
    hidden = cntk.tanh(cntk.times(x, cntk.parameter(init=first)) + cntk.parameter(16))
    model = cntk.times(hidden, cntk.parameter(init=second)) + cntk.parameter(3)
    learner = cntk.sgd(model.parameters, cntk.learning_parameter_schedule(float(settings["learningRate"])))
    if settings["parallelTrain"] == "true":
        learner = cntk.train.distributed.data_parallel_distributed_learner(learner)
    criteria = cntk.cross_entropy_with_softmax(model, y), cntk.classification_error(model, y)
    trainer = cntk.Trainer(model, criteria, [learner])
    epochs, size = int(settings["maxEpochs"]), int(settings["minibatchSize"])
    for epoch in range(1, epochs + 1):
        seen = []
        for start in range(0, len(points), size):
            share = slice(start + rank, start + size, ranks)
            trainer.train_minibatch({x: points[share].copy(), y: labels[share].copy()})
            seen.append(
                (trainer.previous_minibatch_loss_average, trainer.previous_minibatch_evaluation_average)
            )
        loss, errors = np.mean(seen, axis=0)
        samples = trainer.total_number_of_samples_seen  # of all ranks together
        print(
            f"Finished Epoch[{epoch} of {epochs}]: ce = {loss:.6f}; errs = {errors:.3f}; samples = {samples}"
        )
    if rank == 0:
        model.save(os.path.join(settings["RunDir"], "Models", "spirals.model"))


def main():
    settings = read_settings(sys.argv[1:])
    os.chdir(settings["currentDirectory"])
    device = int(settings["DeviceId"])
    cntk.try_set_default_device(cntk.cpu() if device < 0 else cntk.gpu(device))
    cntk.cntk_py.set_max_num_cputhreads(int(settings["numCPUThreads"]))
    world, parallel = cntk.train.distributed.Communicator, settings["parallelTrain"] == "true"
    rank, ranks = (world.rank(), world.num_workers()) if parallel else (0, 1)
    if "stderr" in settings:
        sys.stdout = open(f"{settings['stderr']}_train.logrank{rank}", "w", buffering=1)  # noqa: SIM115
    print(f"CNTK {cntk.__version__}, rank {rank} of {ranks}")
    train(settings, rank, ranks)
    if parallel:
        world.finalize()
    print("__COMPLETED__")


main()
