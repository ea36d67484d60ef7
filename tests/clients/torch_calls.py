"""Each call of torch.distributed that the NCCL back end offers. They suit a team of 2 or 4."""

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch_team import DEVICE, LARGE, SMALL, Team, zeros

FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
INTEGERS = torch.int8, torch.uint8, torch.int32, torch.int64


def all_reduce(team: Team) -> None:
    folds = {"SUM": torch.sum, "PRODUCT": torch.prod, "MIN": torch.amin, "MAX": torch.amax, "AVG": torch.mean}
    for dtype in FLOATS + INTEGERS:
        for name, fold in folds.items():
            inputs, mine = team.draw(SMALL, dtype=dtype)
            dist.all_reduce(mine, getattr(dist.ReduceOp, name), team.group)
            team.expect(f"{name} of {dtype}", mine, fold(inputs, 0).to(dtype))
    for count in 0, 1, LARGE:
        inputs, mine = team.draw(count)
        dist.all_reduce(mine, group=team.group, async_op=True).wait()
        team.expect(f"the sum of {count} elements", mine, inputs.sum(0))


def odd_types(team: Team) -> None:
    inputs, mine = team.draw(SMALL)
    flags = mine == 3
    dist.all_reduce(flags, group=team.group)
    team.expect("bool", flags, (inputs == 3).any(0))
    inputs, mine = team.draw(SMALL, 2)
    dist.all_reduce(torch.view_as_complex(mine), group=team.group)
    team.expect("complex", mine, inputs.sum(0))
    if torch.cuda.get_device_capability() >= (9, 0):
        inputs, mine = team.draw(SMALL, dtype=torch.float8_e4m3fn)
        dist.all_reduce(mine, group=team.group)
        team.expect("float8", mine, inputs.sum(0))


def premul_sum(team: Team) -> None:
    factors = torch.arange(1.0, team.size + 1)[:, None]
    for factor in team.me + 1.0, factors[team.me].to(DEVICE):
        inputs, mine = team.draw(SMALL)
        dist.all_reduce(mine, dist._make_nccl_premul_sum(factor), team.group)
        team.expect(f"the factor {factor}", mine, (factors * inputs).sum(0))


def rooted(team: Team) -> None:
    for root, count in enumerate((LARGE, SMALL)):
        inputs, mine = team.draw(count)
        dist.broadcast(mine, group=team.group, group_src=root)
        team.expect("broadcast", mine, inputs[root])
        inputs, mine = team.draw(count)
        dist.reduce(mine, group=team.group, group_dst=root)
        if team.me == root:
            team.expect("reduce", mine, inputs.sum(0))
        inputs, mine = team.draw(count)
        parts = [zeros(count) for _ in inputs] if team.me == root else None
        dist.gather(mine, parts, group=team.group, group_dst=root)
        if parts:
            team.expect("gather", parts, inputs)
        result = zeros(count)
        dist.scatter(result, parts, group=team.group, group_src=root)
        team.expect("scatter", result, inputs[team.me])


def all_gather(team: Team) -> None:
    for count in SMALL, LARGE:
        inputs, mine = team.draw(count)
        parts, whole = [zeros(count) for _ in inputs], zeros(team.size * count)
        dist.all_gather(parts, mine, team.group)
        team.expect("all_gather", parts, inputs)
        dist.all_gather_into_tensor(whole, mine, team.group)
        team.expect("all_gather_into_tensor", whole, inputs)


def reduce_scatter(team: Team) -> None:
    for count in SMALL, LARGE // 4:
        inputs, mine = team.draw(team.size, count)
        result = zeros(count)
        dist.reduce_scatter(result, list(mine), group=team.group)
        team.expect("reduce_scatter", result, inputs.sum(0)[team.me])
        dist.reduce_scatter_tensor(result, mine.flatten(), dist.ReduceOp.AVG, team.group)
        team.expect("reduce_scatter_tensor", result, inputs.mean(0)[team.me])


def all_to_all(team: Team) -> None:
    for count in SMALL, LARGE // 4:
        inputs, mine = team.draw(team.size, count)
        parts, whole = [zeros(count) for _ in inputs], zeros(team.size, count)
        dist.all_to_all_single(whole, mine, group=team.group)
        team.expect("all_to_all_single", whole, inputs[:, team.me])
        dist.all_to_all(parts, list(mine), team.group)
        team.expect("all_to_all", parts, inputs[:, team.me])


def uneven(team: Team) -> None:
    counts = [SMALL * member for member in range(team.size)]
    inputs, mine = team.draw(sum(counts))
    theirs = inputs.split(counts, 1)[team.me]
    result = zeros(team.size * counts[team.me])
    dist.all_to_all_single(result, mine, [counts[team.me]] * team.size, counts, team.group)
    team.expect("all_to_all_single", result, theirs)

    counts = [count + 1 for count in counts]
    inputs, mine = team.draw(sum(counts))
    parts = [zeros(count) for count in counts]
    dist.all_gather(parts, mine[: counts[team.me]], team.group)
    team.expect("all_gather", parts, torch.cat([row[:count] for row, count in zip(inputs, counts, strict=True)]))
    dist.reduce_scatter(parts[team.me], list(mine.split(counts)), group=team.group)
    team.expect("reduce_scatter", parts[team.me], inputs.sum(0).split(counts)[team.me])


def transfers(team: Team) -> None:
    for send, receive in (dist.send, dist.recv), (dist.isend, dist.irecv):
        inputs, mine = team.draw(LARGE)
        result = zeros(LARGE)
        for is_sending in team.me % 2 == 0, team.me % 2 == 1:
            if is_sending:
                work = send(mine, group=team.group, group_dst=team.after)
            else:
                work = receive(result, group=team.group, group_src=team.before)
            if send is dist.isend:
                work.wait()
        team.expect(receive.__name__, result, inputs[team.before])


def pass_on(team: Team, mine: torch.Tensor, result: torch.Tensor) -> None:
    send = dist.P2POp(dist.isend, mine, group=team.group, group_peer=team.after)
    receive = dist.P2POp(dist.irecv, result, group=team.group, group_peer=team.before)
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()


def batched_transfers(team: Team) -> None:
    inputs, mine = team.draw(LARGE)
    result = zeros(LARGE)
    pass_on(team, mine, result)
    team.expect("the received tensor", result, inputs[team.before])


def coalesced(team: Team) -> None:
    draws = [team.draw(team.size * count) for count in (1, 7, 64, SMALL, 40 * SMALL) * 3]
    gathered = [zeros(inputs.numel()) for inputs, _ in draws]
    scattered = [zeros(len(mine) // team.size) for _, mine in draws]
    with dist._coalescing_manager(team.group):
        for (_, mine), result in zip(draws, gathered, strict=True):
            dist.all_gather_into_tensor(result, mine, team.group)
    with dist._coalescing_manager(team.group):
        for (_, mine), result in zip(draws, scattered, strict=True):
            dist.reduce_scatter_tensor(result, mine, group=team.group)
    dist.all_reduce_coalesced([mine for _, mine in draws], group=team.group)
    for (inputs, mine), whole, part in zip(draws, gathered, scattered, strict=True):
        team.expect("all_gather_into_tensor", whole, inputs)
        team.expect("reduce_scatter_tensor", part, inputs.sum(0).chunk(team.size)[team.me])
        team.expect("all_reduce_coalesced", mine, inputs.sum(0))


def objects(team: Team) -> None:
    everyone = [{"member": member, "text": "x" * 100 * member} for member in range(team.size)]
    mine, expect, is_root = everyone[team.me], team.rank.expect, team.me == 1
    got: list[object] = [None] * team.size
    dist.all_gather_object(got, mine, team.group)
    expect("all_gather_object", got == everyone)
    got = [None] * team.size
    dist.gather_object(mine, got if is_root else None, group=team.group, group_dst=1)
    expect("gather_object", not is_root or got == everyone)
    got = [mine]
    dist.broadcast_object_list(got, group=team.group, group_src=1)
    expect("broadcast_object_list", got == [everyone[1]])
    dist.scatter_object_list(got, everyone[::-1] if is_root else None, group=team.group, group_src=1)
    expect("scatter_object_list", got == [everyone[-1 - team.me]])
    if team.me % 2 == 0:
        dist.send_object_list([mine], group=team.group, group_dst=team.after)
    else:
        dist.recv_object_list(got, group=team.group, group_src=team.before)
        expect("recv_object_list", got == [everyone[team.before]])


def functional_calls(team: Team) -> None:
    inputs, mine = team.draw(team.size, SMALL)
    for what, result, want in (
        ("all_reduce", functional.all_reduce(mine, "sum", team.group), inputs.sum(0)),
        ("all_gather", functional.all_gather_tensor(mine, 0, team.group), inputs),
        ("reduce_scatter", functional.reduce_scatter_tensor(mine, "sum", 0, team.group), inputs.sum(0)[team.me]),
        ("all_to_all", functional.all_to_all_single(mine, None, None, team.group), inputs[:, team.me]),
    ):
        team.expect(what, result.wait(), want)


def barrier(team: Team) -> None:
    marks = [team.rank.folder / f"at {team.group.group_name}, {member}" for member in team.members()]
    marks[team.me].touch()
    dist.barrier(team.group)
    team.rank.expect("the set of ranks that had arrived", all(mark.exists() for mark in marks))


def time_estimate(team: Team) -> None:
    inputs, mine = team.draw(LARGE)
    with dist._time_estimator(team.group, DEVICE) as estimate:
        dist.all_reduce(mine, group=team.group)
    team.rank.expect(f"an estimate of {estimate.estimated_time}", estimate.estimated_time > 0)
    team.expect("the tensor of a call that must not run", mine, inputs[team.me])


CALLS = (
    *(all_reduce, odd_types, premul_sum, rooted, all_gather, reduce_scatter, all_to_all, uneven, transfers),
    *(batched_transfers, coalesced, objects, functional_calls, barrier, time_estimate),
)
