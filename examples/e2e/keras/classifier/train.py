"""Train a small Keras classifier on three spirals. It runs on TensorFlow 1.15 and later."""

import os

import numpy as np
import tensorflow as tf

LEARNING_RATE = float(os.environ.get("LEARNING_RATE", "0.2"))
EPOCHS = 8

# Each release draws other numbers from one seed, so all that is random comes from NumPy.
random = np.random.RandomState(7)
labels = random.randint(3, size=1200)
radius = random.uniform(0.2, 2, size=1200)
angle = 2 * np.pi * labels / 3 + 1.2 * radius + random.normal(scale=0.25, size=1200)
points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype("float32")

inputs = tf.keras.Input(shape=(2,))
hidden = tf.keras.layers.Dense(16, activation="tanh")(inputs)
model = tf.keras.Model(inputs, tf.keras.layers.Dense(3, activation="softmax")(hidden))
model.set_weights([random.normal(scale=0.5, size=weights.shape) for weights in model.get_weights()])
model.compile(tf.keras.optimizers.SGD(LEARNING_RATE), "sparse_categorical_crossentropy", metrics=["accuracy"])

print("TensorFlow", tf.__version__)
history = model.fit(points[:1000], labels[:1000], batch_size=50, epochs=EPOCHS, shuffle=False, verbose=0)
for epoch, loss in enumerate(history.history["loss"], 1):
    print(f"Epoch {epoch} of {EPOCHS}: loss = {loss:.6f}")
loss, accuracy = model.evaluate(points[1000:], labels[1000:], batch_size=50, verbose=0)
print(f"Held out: loss = {loss:.6f}; accuracy = {accuracy:.3f}")
