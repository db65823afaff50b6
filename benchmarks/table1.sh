#!/usr/bin/env bash
# Table 1 of the HOME paper. Run it again to continue. Further options go to `homelearn compare`.
#     benchmarks/table1.sh CIFAR10 OUT [--max-time 10m]
set -euo pipefail
homelearn compare "$1" --out "$2" --recipe paper-cifar10 --seeds 1 --methods \
    home-t2-o3-self-all home-t2-o3-self-one home-t3-o3-cross home-t3-o2-cross barlow-twins \
    moco simclr simsiam byol swav dino nnclr dcl "${@:3}"
