# A disbench cluster profile: what each SLURM job asks for. It never changes a result's identity.
# Check it with `disbench doctor study.yaml --cluster cluster.yaml`, then:
#   disbench submit study.yaml --cluster cluster.yaml --detach
# The workspace, DISBENCH_DATA and this Python must be on a file system that the nodes share.

# clusters: gpu-site  # where a site has several; default: $SLURM_CLUSTERS, or this machine's
# partition: gpu      # `sinfo` lists them; default: the site's
# account: my-lab
# qos: normal
# constraint: a100
gpus: 1               # a job trains a stack on each; for whole nodes, give the node's GPUs
# cpus: 8             # for the whole job; default: 2 for each GPU
# memory_gb: 16       # default: the site's
time_minutes: 240     # a longer run saves, and goes on in the next allocation
device: cuda

# stack_size: 8       # runs that train together; default: what suits the architecture
# replay: cuda_graph  # `disbench tune study.yaml --cluster cluster.yaml` measures and sets both
# stacks_per_gpu: 4   # that a job trains one after another
# max_queued: 200     # your jobs in the queue at once; default: the site's limit, or 1000
# max_array_size: 100

# setup:              # shell lines that run before each job; PyTorch's wheels need no CUDA module
#   - ulimit -n 4096
# sbatch:             # further options
#   mail-type: FAIL

# The table metrics, and --detach, run in CPU-only jobs where the site allows them.
# `scoring: false` scores on the spare cores of the GPU jobs instead.
# scoring:            # what the CPU-only jobs ask for; default: the above, without GPUs
#   partition: cpu
