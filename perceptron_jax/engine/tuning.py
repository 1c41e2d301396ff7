"""The numbers by which the engine trades one cost against another.

None of them changes what a run computes, beyond the order of its sums. They were chosen with
`scripts/benchmark.py`, so run that after changing one. The rules for rewriting single operations
keep their own thresholds, in `xla/`, which depends on nothing else here.
"""

_KIB, _MIB = 2**10, 2**20

# Tiles on a CPU.

# A tile's step, and the batches that it gathers at a time, should each fit in one core's L2 cache.
CACHE_BYTES = 256 * _KIB
# With the runs last a step is so brief that its arrays should fit in the L1 cache.
L1_CACHE_BYTES = 32 * _KIB
# The width of the widest vector registers, which a tile with its runs last fills with runs.
VECTOR_BYTES = 64
# With the runs last, a measuring pass takes slabs of this size. XLA would compile a pass over
# smaller ones as one kernel, which has no fast matrix product.
SLAB_BYTES = 640 * _KIB
# A full batch of more than this is read from memory at each step, so the runs should share a pass.
LARGE_BATCH_BYTES = 1 * _MIB
# A full batch of up to so many numbers is also kept transposed, since the forward product reads
# it one way and the backward product the other.
MOST_TRANSPOSED = 2**20
# With a budget of steps, a measurement may come after any step and waste the rest of a gather.
MOST_GATHERED_STEPS = 32

# Tiles on an accelerator.

# A tile takes this share of the device's memory, which leaves room for the data and for XLA.
TILE_SHARE_OF_MEMORY = 1 / 4
# A gather or a measuring pass takes this share.
PASS_SHARE_OF_MEMORY = 1 / 32
# Asking whether to go on makes an accelerator wait for the host, so it is asked only after a block
# of epochs, which has up to so many steps and epochs.
BLOCK_STEPS, BLOCK_EPOCHS = 256, 25

# Waves and calls.

# A call aims to take this long. Between calls the host shows progress, saves, and hears Ctrl-C.
CALL_SECONDS = 0.5
# A call covers at most this many times the last one's epochs, in which every run may have idled.
CALL_GROWTH = 16
# The results of one wave take about this much, so that memory does not grow with the grid.
WAVE_BYTES = 4 * _MIB
# What the host spends on each wave, to place its inputs and to fetch its results.
WAVE_SECONDS = 2e-3
# A model that the estimate does not know may take this many times as long as it says.
ESTIMATE_MARGIN = 8
# Long epochs are cut until a job has this many chunks, so that an interruption loses little.
LEAST_CHUNKS = 50
# A job of under the first time gets the standard tile, whose program serves other grids too,
# provided that this costs it no more than the second.
BRIEF_SECONDS, SPARE_SECONDS = 0.25, 0.025

# Compiling.

# Where compiling is most of the wait, XLA's optimisations are skipped for training of under 15 ms,
# and lightened for training of under 0.5 s, because they would take longer than they save.
UNOPTIMISED_SECONDS, LIGHTLY_OPTIMISED_SECONDS = 0.015, 0.5
# A history with room for this many points holds the default curves of any number of epochs, so
# they all share one program. The room is given only if all the runs' results then fit in the bytes.
USUAL_POINTS, SPARE_POINTS_BYTES = 56, 8 * _MIB
# JAX keeps its trace of each `jnp` function at every shape for good, so its caches are cleared
# after this many compilations. Otherwise a loop over many shapes would grow without bound.
COMPILATIONS_BETWEEN_CLEARS = 256

# Packing the runs that go on into fewer tiles.

# A job pauses to look for frozen runs only if it takes this long.
PACKING_SECONDS = 0.2
# Each pause copies the state. So it must be no larger than this for each second of training, and
# no larger than the second figure at all.
PACKING_BYTES_A_SECOND, MOST_PACKING_BYTES = 16 * _MIB, 256 * _MIB
# Frozen runs are left behind if the rest then take no more than this share of the time.
PACKING_GAIN = 0.8
# What a narrower tile must save to be worth compiling.
COMPILE_SECONDS = 1.0

# Checkpoints.

# They are written no more often than this, so that a brief sweep writes none.
SECONDS_BETWEEN_CHECKPOINTS = 1.0
# A large state is saved less often still, so that saving takes no more than this share of the time.
CHECKPOINT_SHARE_OF_TIME = 0.05
