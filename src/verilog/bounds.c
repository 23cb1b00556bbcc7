/* Hardware has no way to report a read outside an array, so none may occur. Each read that might has a truth that says
 * where, which the conditions around it narrow. Halving the box then shows that the truth is 0 throughout. */
#include "verilog/build.h"

enum { MOST_PROBED = 20000000, MOST_TRIMMED = 64 };

typedef enum { NEVER, PERHAPS, CERTAINLY } outcome;

/* Returns false if the lane has no element in the box. */
static bool aim_probe(hw_builder *b, const hw_box *box, int lane)
{
    bool has_elements = true;
    for (int axis = 0; axis <= b->last; axis++) {
        hw_range beats = b->probe.axes[axis] = weft_hw_beats_in(b, axis, box->axes[axis], lane);
        has_elements &= beats.least <= beats.most;
    }
    return has_elements;
}

static outcome search(hw_probe *probe, const hw_node *fault, int64_t most_work)
{
    hw_range found = weft_hw_probe(probe, fault);
    if (found.least == found.most)
        return found.least ? CERTAINLY : NEVER;
    int axis = weft_hw_open_axis(probe, fault);
    if (axis < 0 || probe->work > most_work)
        return PERHAPS;
    hw_range whole = probe->axes[axis];
    hw_int middle = (whole.least + whole.most) / 2;
    probe->axes[axis] = (hw_range){whole.least, middle};
    outcome result = search(probe, fault, most_work);
    probe->axes[axis] = (hw_range){middle + 1, whole.most};
    result = result ? result : search(probe, fault, most_work);
    probe->axes[axis] = whole;
    return result;
}

static outcome occurs(hw_builder *b, const hw_box *box, hw_lanes fault)
{
    outcome result = NEVER;
    for (int lane = 0; lane < b->lanes && !result; lane++)
        result = aim_probe(b, box, lane) ? search(&b->probe, fault[lane], b->probe.work + MOST_PROBED) : NEVER;
    return result;
}

bool weft_hw_may_leave(hw_builder *b, hw_value subscript, hw_range valid)
{
    hw_lanes lanes = weft_hw_force(b, subscript);
    for (int lane = 0; lane < b->lanes; lane++)
        if (aim_probe(b, &b->box, lane) && !weft_hw_covers(valid, weft_hw_probe(&b->probe, lanes[lane])))
            return true;
    return false;
}

static void add_fault(hw_builder *b, hw_faults *to, hw_fault fault)
{
    WEFT_EACH (known, *to)
        if (known->lanes == fault.lanes)
            return;
    weft_hw_spend(b, to->count / 16, fault.read->loc);
    WEFT_PUSH(b->arena, *to, fault);
}

void weft_hw_add_faults(hw_builder *b, hw_faults *to, hw_faults more)
{
    WEFT_EACH (fault, more)
        add_fault(b, to, *fault);
}

void weft_hw_check_subscript(hw_builder *b, const weft_node *read, hw_value subscript, hw_range valid,
                             hw_faults *faults)
{
    if (!weft_hw_may_leave(b, subscript, valid))
        return;
    hw_lanes at = weft_hw_force(b, subscript);
    const hw_node **outside = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane < b->lanes; lane++)
        outside[lane] = weft_hw_not(b->graph, weft_hw_within(b->graph, at[lane], valid.least, valid.most));
    add_fault(b, faults, (hw_fault){read, outside});
}

hw_faults weft_hw_guard(hw_builder *b, hw_faults faults, hw_value truth, bool holds)
{
    hw_faults left = {0};
    WEFT_EACH (fault, faults) {
        hw_lanes condition = weft_hw_force(b, truth);
        const hw_node **lanes = weft_hw_new_lanes(b, NULL);
        for (int lane = 0; lane < b->lanes; lane++)
            lanes[lane] = weft_hw_op(b->graph, HW_AND, fault->lanes[lane],
                                     holds ? condition[lane] : weft_hw_not(b->graph, condition[lane]));
        if (occurs(b, &b->box, lanes))
            WEFT_PUSH(b->arena, left, (hw_fault){fault->read, lanes});
    }
    return left;
}

void weft_hw_refuse_faults(hw_builder *b, hw_faults faults)
{
    WEFT_EACH (fault, faults) {
        const char *name = fault->read->tensor->name;
        outcome result = occurs(b, &b->box, fault->lanes);
        if (result == CERTAINLY)
            weft_throw_at(b->arena, WEFT_ERR_SOURCE, fault->read->loc, "a read falls outside '%s'", name);
        if (result == PERHAPS)
            weft_hw_refuse(
                b->layout, fault->read->loc,
                "a gather or another subscript that needs a check at run time; clamp it, or give '%s' a boundary mode",
                name);
    }
}

hw_faults weft_hw_leave_axes(hw_builder *b, hw_faults faults, unsigned axes)
{
    hw_faults left = {0};
    WEFT_EACH (fault, faults) {
        bool uses_axes = false;
        for (int lane = 0; lane < b->lanes; lane++)
            uses_axes |= (fault->lanes[lane]->counters & axes) ||
                         ((axes >> b->last & 1) && fault->lanes[lane] != fault->lanes[0]);
        if (!uses_axes)
            WEFT_PUSH(b->arena, left, *fault);
        else if (occurs(b, &b->box, fault->lanes))
            weft_hw_refuse(b->layout, fault->read->loc, "a reduction that may read outside '%s'",
                           fault->read->tensor->name);
    }
    return left;
}

void weft_hw_trim_box(hw_builder *b, hw_faults faults)
{
    const hw_node **is_fine = weft_hw_new_lanes(b, weft_hw_const(b->graph, 1));
    WEFT_EACH (fault, faults)
        for (int lane = 0; lane < b->lanes; lane++)
            is_fine[lane] = weft_hw_op(b->graph, HW_AND, is_fine[lane], weft_hw_not(b->graph, fault->lanes[lane]));
    for (int side = 0; side < 2 * (b->last + 1) && faults.count; side++) {
        hw_range *kept = &b->box.axes[side / 2];
        hw_int *end = side % 2 ? &kept->most : &kept->least;
        for (int trimmed = 0; trimmed < MOST_TRIMMED && kept->least < kept->most; trimmed++) {
            hw_box slice = b->box;
            slice.axes[side / 2] = (hw_range){*end, *end};
            if (occurs(b, &slice, is_fine))
                break;
            *end += side % 2 ? -1 : 1;
        }
    }
}
