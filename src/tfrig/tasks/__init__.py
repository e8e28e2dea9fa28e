"""The Invoke front door: `invoke TASK` in a checkout, `tfrig TASK` once installed."""

from invoke import Collection

from tfrig.tasks import e2e, hexagon, matrix, models, store
from tfrig.tasks.declare import RigTask

namespace = Collection(
    *(
        task
        for module in (matrix, hexagon, e2e, models, store)
        for task in vars(module).values()
        if isinstance(task, RigTask)
    )
)
