"""From TensorFlow 2.3 on this prints other numbers, and raises no error."""

import tensorflow as tf

ramp = tf.reshape(tf.range(9.0), (1, 3, 3, 1))
glimpse = tf.image.extract_glimpse(ramp, (2, 2), [[1.0, 1.0]], centered=False, normalized=False)
print(glimpse.numpy().ravel())
