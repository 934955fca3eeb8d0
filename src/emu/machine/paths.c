/* A warp that has split. One path runs until it waits or exits, and paths join only where BSYNC or
 * WARPSYNC says so, which is the least that a card promises. */
#include "emu/machine/warp.h"

#include <string.h>

static void add_path(struct warp *warp, struct path path)
{
    warp->paths[warp->path_count++] = path;
}

static struct path take_path(struct warp *warp, int index)
{
    struct path path = warp->paths[index];
    memmove(&warp->paths[index], &warp->paths[index + 1],
            (--warp->path_count - index) * sizeof path);
    return path;
}

static uint32_t lanes_wanted(const struct warp *warp, const struct path *path)
{
    if (path->state == PATH_AT_BSYNC)
        return warp->live & warp->rows[path->key].u[first_lane(path->lanes)];
    return warp->live & (path->state == PATH_AT_WARPSYNC ? path->key : ALL_LANES);
}

/* The lanes, among those that `path` wants, that wait for the same thing. */
static uint32_t lanes_arrived(const struct warp *warp, const struct path *path)
{
    uint32_t wanted = lanes_wanted(warp, path), arrived = path->lanes;
    for (int i = 0; path->state != PATH_AT_BAR && i < warp->path_count; i++) {
        const struct path *other = &warp->paths[i];
        if (other->state == path->state && other->key == path->key && other->lanes & wanted)
            arrived |= other->lanes;
    }
    return arrived;
}

/* Makes the paths of these lanes ready, and joins those that are at the same instruction. */
static void release(struct warp *warp, uint32_t lanes)
{
    for (int i = 0; i < warp->path_count; i++) {
        struct path *path = &warp->paths[i];
        if (!(path->lanes & lanes))
            continue;
        path->state = PATH_READY;
        for (int j = warp->path_count - 1; j > i; j--)
            if (warp->paths[j].lanes & lanes && warp->paths[j].next == path->next)
                path->lanes |= take_path(warp, j).lanes;
    }
}

static int last_path_in(const struct warp *warp, enum path_state state)
{
    int index = warp->path_count - 1;
    while (index >= 0 && warp->paths[index].state != state)
        index--;
    return index;
}

static bool release_satisfied(struct warp *warp)
{
    for (int i = warp->path_count - 1; i >= 0; i--) {
        const struct path *path = &warp->paths[i];
        uint32_t arrived = path->state == PATH_READY ? 0 : lanes_arrived(warp, path);
        if (arrived && !(lanes_wanted(warp, path) & ~arrived)) {
            release(warp, arrived);
            return true;
        }
    }
    return false;
}

static _Noreturn void fail_stuck(struct warp *warp)
{
    int at_bar = last_path_in(warp, PATH_AT_BAR);
    const struct path *path = &warp->paths[at_bar < 0 ? warp->path_count - 1 : at_bar];
    warp->op = at_bar < 0 ? path->next - 1 : path->next;
    warp_fail(warp, CUDA_ERROR_LAUNCH_FAILED,
              "not all its threads reach this barrier: lanes 0x%08x wait for 0x%08x", path->lanes,
              lanes_wanted(warp, path) & ~path->lanes);
}

/* BSYNC is only an offer to rejoin. It gives way where other lanes cannot go on without these. */
static bool give_way(struct warp *warp)
{
    int at_bsync = last_path_in(warp, PATH_AT_BSYNC);
    if (at_bsync < 0)
        return false;
    uint32_t leaving = lanes_arrived(warp, &warp->paths[at_bsync]);
    for (int lane = 0; lane < WARP_LANES; lane++)
        warp->rows[warp->paths[at_bsync].key].u[lane] &= ~leaving;
    release(warp, leaving);
    return true;
}

static void unblock(struct warp *warp)
{
    if (!release_satisfied(warp) && (last_path_in(warp, PATH_AT_WARPSYNC) < 0 || !give_way(warp)))
        fail_stuck(warp);
}

static void run_another(struct warp *warp)
{
    if (!warp->live) {
        block_retire_warp(warp);
        return;
    }
    if (last_path_in(warp, PATH_READY) < 0)
        unblock(warp);
    struct path path = take_path(warp, last_path_in(warp, PATH_READY));
    warp->active = path.lanes;
    warp->next = path.next;
}

static void leave(struct warp *warp, uint32_t lanes)
{
    warp->active &= ~lanes;
    if (!warp->active)
        run_another(warp);
}

void paths_branch(struct warp *warp, uint32_t taken, const struct op *target)
{
    if (taken == warp->active) {
        warp->next = target;
    } else if (taken) {
        add_path(warp, (struct path){target, taken, PATH_READY, 0});
        warp->active &= ~taken;
    }
}

void paths_park(struct warp *warp, uint32_t lanes, enum path_state state, uint32_t key)
{
    struct path path = {state == PATH_AT_BAR ? warp->op : warp->next, lanes, state, key};
    bool goes_alone = warp->op->modifiers.exclusive && lanes != warp->active;
    if (!lanes || (!goes_alone && !(lanes_wanted(warp, &path) & ~lanes)))
        return;
    add_path(warp, path);
    leave(warp, lanes);
}

void paths_exit(struct warp *warp, uint32_t lanes)
{
    warp->live &= ~lanes;
    leave(warp, lanes);
}

/* Lanes that spin on a lock must let its holder run. */
void paths_yield(struct warp *warp)
{
    enum {
        PATIENCE = 64
    };
    if (last_path_in(warp, PATH_READY) < 0 && !release_satisfied(warp) &&
        (++warp->lone_yields % PATIENCE != 0 || !give_way(warp)))
        return;
    memmove(&warp->paths[1], &warp->paths[0], warp->path_count++ * sizeof *warp->paths);
    warp->paths[0] = (struct path){warp->next, warp->active, PATH_READY, 0};
    run_another(warp);
}
