/* Hopper's mbarriers, tensor maps and tensor copies. A load arrives when a thread waits for its mbarrier, and a store
 * reads shared memory when its thread waits for it. */
#include "blocks.h"
#include "driver.h"
#include "ptx.h"

enum { MAX_RANK = 5, MAX_BOX_SIDE = 256, MAX_PENDING = 4096, GRANULE = 16, TILE_ALIGN_BYTES = 128 };

typedef struct tensor_map {
    unsigned char *address;
    uint64_t stride_bytes[MAX_RANK];
    uint32_t dims[MAX_RANK];
    uint16_t box[MAX_RANK];
    uint8_t steps[MAX_RANK], rank, swizzle_bytes;
} tensor_map;

typedef struct mbarrier {
    int32_t bytes;
    uint16_t expected : 15, parity : 1, awaited;
} mbarrier;

typedef struct copy {
    tensor_map map;
    int32_t corner[MAX_RANK];
    uint32_t tile, barrier; /* In the shared memory of the block `rank`. */
    unsigned rank, thread;
    int commits; /* Of a store, since it began. */
} copy;

typedef struct copies {
    int count;
    copy items[MAX_PENDING];
} copies;

static copies loads, stores;

int cuTensorMapEncodeTiled(void *out, int type, uint32_t rank, void *address, const uint64_t *dims,
                           const uint64_t *stride_bytes, const uint32_t *box, const uint32_t *steps, int interleave,
                           int swizzle)
{
    static const int bytes_of_type[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
    ENTER("");
    tensor_map map = {address, {bytes_of_type[type]}, .rank = rank, .swizzle_bytes = swizzle ? GRANULE << swizzle : 0};
    uint64_t row_bytes = box[0] * map.stride_bytes[0];
    bool is_valid = rank >= 1 && rank <= MAX_RANK && (uintptr_t)address % GRANULE == 0 && row_bytes % GRANULE == 0 &&
                    (!swizzle || row_bytes <= map.swizzle_bytes);
    for (uint32_t k = 0; is_valid && k < rank; k++) {
        map.stride_bytes[k] = k ? stride_bytes[k - 1] : map.stride_bytes[0];
        map.dims[k] = dims[k];
        map.box[k] = box[k];
        map.steps[k] = k ? steps[k] : 1;
        is_valid = dims[k] >= 1 && dims[k] <= UINT32_MAX && box[k] >= 1 && box[k] <= MAX_BOX_SIDE && steps[k] >= 1 &&
                   steps[k] <= 8 && (!k || (stride_bytes[k - 1] % GRANULE == 0 && stride_bytes[k - 1] >> 40 == 0));
    }
    memcpy(out, &map, sizeof map);
    return is_valid ? 0 : INVALID_VALUE;
}

/* The number of a piece of 16 bytes in its row is mixed with the bits from 128 bytes up. */
uint32_t swizzled(uint32_t address, int row_bytes)
{
    return row_bytes ? address ^ (address >> 3 & (uint32_t)(row_bytes - GRANULE)) : address;
}

/* ---- mbarriers ---- */

static mbarrier *mbarrier_at(const instruction *i, unsigned rank, uint64_t offset)
{
    require(shared_memory(rank), i, "reaches a block that has ended");
    require(offset % sizeof(mbarrier) == 0, i, "is misaligned");
    return (mbarrier *)(shared_memory(rank) + offset);
}

static void count_on(const instruction *i, mbarrier *b, int arrivals, int bytes)
{
    require(b->awaited >= arrivals, i, "arrives too often");
    b->awaited -= arrivals;
    b->bytes += bytes;
    if (!b->awaited && !b->bytes)
        *b = (mbarrier){0, b->expected, !b->parity, b->expected};
    note_progress();
}

void init_mbarrier(instruction *i)
{
    *mbarrier_at(i, rank_in_cluster(), get(i, 0)) = (mbarrier){0, get(i, 1), 0, get(i, 1)};
}

void arrive_at_mbarrier(instruction *i)
{
    count_on(i, mbarrier_at(i, rank_in_cluster(), get(i, 0)), 1, i->count > 1 ? (int)get(i, 1) : 0);
}

void arrive_in_cluster(instruction *i)
{
    count_on(i, mbarrier_at(i, get(i, 1), get(i, 0)), 1, 0);
}

/* ---- Copies ---- */

typedef enum { SPOIL, LOAD, STORE } direction;

/* Returns its bytes. Outside the array a load gives zeros, and a store does nothing. */
static int move_box(const instruction *i, const copy *c, direction way)
{
    const tensor_map *map = &c->map;
    unsigned char *shared = shared_memory(c->rank);
    size_t bytes = map->stride_bytes[0];
    uint32_t at[MAX_RANK + 1] = {0}, address = c->tile;
    require(shared, i, "reaches a block that has ended");
    for (; !at[map->rank]; address += bytes) {
        require(address + bytes <= STAND_IN_SHARED_BYTES, i, "leaves shared memory");
        unsigned char *own = shared + swizzled(address, map->swizzle_bytes), *global = map->address;
        for (int k = 0; k < map->rank && global; k++) {
            int64_t subscript = (int64_t)c->corner[k] + at[k];
            global = subscript >= 0 && subscript < map->dims[k] ? global + subscript * map->stride_bytes[k] : NULL;
        }
        if (global && way != SPOIL)
            memcpy(way == LOAD ? own : global, way == LOAD ? global : own, bytes);
        else if (way != STORE)
            memset(own, way == SPOIL ? 0xff : 0, bytes);
        int k = 0;
        while (k < map->rank && (at[k] += map->steps[k]) >= map->box[k])
            at[k++] = 0;
        at[map->rank] = k == map->rank;
    }
    return (int)(address - c->tile);
}

static copy *begin(const instruction *i, copies *list, int tile_word, int map_word)
{
    require(list->count < MAX_PENDING, i, "is pending too often");
    copy *c = &list->items[list->count++];
    *c = (copy){.tile = get(i, tile_word), .rank = rank_in_cluster(), .thread = current_thread.thread.x};
    memcpy(&c->map, global_address(i, map_word), sizeof c->map);
    require(c->map.rank == number_in(i->text), i, "has another rank than its map");
    for (int k = 0; k < c->map.rank; k++)
        c->corner[k] = (int32_t)get(i, map_word + 1 + k);
    require(c->tile % TILE_ALIGN_BYTES == 0 && c->corner[0] * (int64_t)c->map.stride_bytes[0] % GRANULE == 0, i,
            "is misaligned");
    return c;
}

void begin_tensor_load(instruction *i)
{
    bool is_multicast = strstr(i->text, ".multicast");
    uint64_t mask = is_multicast ? get(i, i->count - 1) : 1U << rank_in_cluster();
    for (unsigned rank = 0; rank < MAX_CLUSTER; rank++) {
        if (!(mask >> rank & 1))
            continue;
        copy *c = begin(i, &loads, 0, 1);
        c->rank = rank;
        c->barrier = get(i, i->count - 1 - is_multicast);
        move_box(i, c, SPOIL);
    }
    note_progress();
}

static void land_loads(const instruction *i, uint32_t barrier)
{
    int kept = 0;
    for (const copy *c = loads.items; c < loads.items + loads.count; c++) {
        if (c->rank == rank_in_cluster() && c->barrier == barrier)
            count_on(i, mbarrier_at(i, c->rank, barrier), 0, -move_box(i, c, LOAD));
        else
            loads.items[kept++] = *c;
    }
    loads.count = kept;
}

void await_mbarrier(instruction *i)
{
    const mbarrier *b = mbarrier_at(i, rank_in_cluster(), get(i, 0));
    while (b->parity == get(i, 1)) {
        land_loads(i, get(i, 0));
        if (b->parity == get(i, 1))
            yield();
    }
    note_progress();
}

void begin_tensor_store(instruction *i)
{
    begin(i, &stores, i->count - 1, 0);
}

static bool is_own(const copy *c)
{
    return c->rank == rank_in_cluster() && c->thread == current_thread.thread.x;
}

void commit_tensor_stores(instruction *i)
{
    for (copy *c = stores.items; c < stores.items + stores.count; c++)
        c->commits += is_own(c);
}

void await_tensor_stores(instruction *i)
{
    int kept = 0;
    for (const copy *c = stores.items; c < stores.items + stores.count; c++) {
        if (is_own(c) && c->commits > (int)get(i, 0))
            move_box(i, c, STORE);
        else
            stores.items[kept++] = *c;
    }
    stores.count = kept;
}
