"""An ordinary NCCL job for `warptape record`: nccl_job.py ddp|burst|kinds|hang. Its ranks share one GPU."""

import os
import sys
import time

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
# NCCL lets ranks share a GPU only if they seem to be on different hosts.
os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
os.environ.update(NCCL_IB_DISABLE="1", NCCL_RAS_ENABLE="0", NCCL_MAX_NCHANNELS="2")
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
size = dist.get_world_size()
data = torch.ones(1024, device="cuda")

if sys.argv[1] == "ddp":
    layers = [torch.nn.Linear(1024, 1024) for _ in range(4)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda(), bucket_cap_mb=8)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(3):
        model(torch.randn(64, 1024, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
elif sys.argv[1] == "burst":
    for _ in range(2000):
        dist.all_reduce(data)
elif sys.argv[1] == "kinds":
    whole = torch.ones(1024 * size, device="cuda")
    dist.all_reduce(torch.ones(1 << 20, device="cuda"))
    dist.broadcast(data, 1)
    dist.all_gather_into_tensor(whole, data)
    dist.all_to_all_single(torch.empty_like(whole), whole)
    dist.barrier()
else:
    dist.all_reduce(data)
    torch.cuda.synchronize()
    print("ready", flush=True)
    if rank == 2:
        time.sleep(600)
    dist.all_reduce(torch.ones(1 << 22, device="cuda"))
torch.cuda.synchronize()
dist.destroy_process_group()
