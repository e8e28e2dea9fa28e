"""The second test fails from TensorFlow 2.6 on, which removed `predict_classes`."""

import numpy as np
import tensorflow as tf

ROWS = np.zeros((2, 4), "float32")


def classifier():
    return tf.keras.Sequential([tf.keras.layers.Dense(3, activation="softmax", input_shape=(4,))])


def test_probabilities():
    assert np.allclose(classifier().predict(ROWS).sum(axis=1), 1)


def test_classes():
    assert classifier().predict_classes(ROWS).shape == (2,)
