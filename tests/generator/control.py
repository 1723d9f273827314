"""Rules for loops and branches."""

from .indices import Index, block_index, fixed, index_mask, scalar_index
from .memory import Window, fits_window, read
from .program import FLOATS, FP8, Type, listed, types_of

MOST_TRIPS = 5
MOST_SCOPES = 3


def yield_values(p, values):
    p.emit([], f"scf.yield {listed(values)} : {types_of(values)}")


def carried_types(p, type):
    return [type] + [p.choose(type, type, p.some_type()) for _ in range(p.choose(0, 0, 1, 2))]


def fill_region(p, types):
    if p.chance(0.2):
        p.statement()
    return [p.value(type) for type in types]


def trip_count(p):
    if p.chance(0.5):
        return fixed(p, p.between(0, MOST_TRIPS))
    return p.apply("remui", scalar_index(p).value if p.chance(0.6) else p.value(Type("i32")), MOST_TRIPS + 1)


def assignments(names, values):
    return listed(f"{name} = {value}" for name, value in zip(names, values, strict=True))


def offer_results(p, results, count):
    for result in results[:count]:
        p.offer(result)
    return results[0]


def walking_pointers(p, type):
    """Pointers for a loop to carry, and the step that keeps them in bounds for all its trips."""
    index, step = block_index(p, type.shape), p.choose(1, 16, type.size)
    count = index.most - index.least + 1 + step * MOST_TRIPS
    return p.add_pointer(p.buffer(type.element, count), p.apply("subi", index.value, index.least)), step


def for_loop(p, type):
    if len(p.scopes) == MOST_SCOPES:
        return None
    types = carried_types(p, type)
    starts, walks = [p.value(each) for each in types], type.element != "i1" and p.chance(0.4)
    if walks:
        pointer, stride = walking_pointers(p, type)
        starts.append(pointer)
    first, step = p.between(-2, 4), p.choose(1, 1, 3, 16)
    end = p.apply("addi", p.apply("muli", trip_count(p), step), first - p.between(0, step - 1))
    counter, carried = p.new_value(Type("i32")), [p.new_value(start.type) for start in starts]
    head = f"scf.for {counter} = {fixed(p, first)} to {end} step {fixed(p, step)} "
    with p.region() as body:
        p.scopes[-1].indices.append(Index(counter, first, first + step * (MOST_TRIPS - 1)))
        p.scopes[-1].data += [counter, *carried[: len(types)]]
        moved = []
        if walks:
            p.offer(read(p, type, carried[-1]))
            moved.append(p.add_pointer(carried[-1], p.constant(type.of("i32"), stride)))
        yield_values(p, fill_region(p, types) + moved)
    head += f"iter_args({assignments(carried, starts)}) -> ({types_of(starts)}) : i32 {{"
    return offer_results(p, p.emit([start.type for start in starts], head, body, "}"), len(types))


def tiled_loop(p, type):
    """The sum of the tiles that a block pointer passes over."""
    if p.is_for_compiler or not fits_window(p, type) or type.element in FP8 or len(p.scopes) == MOST_SCOPES:
        return None
    window = Window(p, type, is_descriptor=False, is_written=False)
    starts = [p.value(type), window.block_pointer()]
    counter, carried = p.new_value(Type("i32")), [p.new_value(start.type) for start in starts]
    head = f"scf.for {counter} = {fixed(p, 0)} to {trip_count(p)} step {fixed(p, 1)} "
    head += f"iter_args({assignments(carried, starts)}) -> ({types_of(starts)}) : i32 {{"
    with p.region() as body:
        tile = p.offer(window.load(carried[1]))
        total = p.apply(
            "addf" if type.element in FLOATS else "addi", carried[0], p.choose(tile, p.value(type))
        )
        yield_values(
            p, [total, window.advance(carried[1], [p.choose(0, 3, side // 2) for side in type.shape])]
        )
    return p.emit([start.type for start in starts], head, body, "}")[0]


def while_loop(p, type):
    """Its body is plain, as Triton 3.6 aborts on block pointers or unused values in such a loop."""
    if type.element in FP8:
        return None
    starts, term = [p.value(type), trip_count(p)], p.value(type)
    tested, carried = ([p.new_value(start.type) for start in starts] for _ in range(2))
    with p.region() as test:
        goes_on = p.compare("sgt", tested[1], 0)
        p.emit([], f"scf.condition({goes_on}) {listed(tested)} : {types_of(tested)}")
    with p.region() as body:
        p.scopes[-1].indices.append(Index(carried[1], 1, MOST_TRIPS))
        changed = p.apply("subf" if type.element in FLOATS else "xori", term, carried[0])
        changed = p.select(index_mask(p, type.shape), changed, carried[0])
        yield_values(p, [changed, p.apply("subi", carried[1], 1)])
    head = f"scf.while ({assignments(tested, starts)}) : ({types_of(starts)}) -> ({types_of(starts)}) {{"
    middle = f"}} do {{\n^bb0({listed(f'{value}: {value.type}' for value in carried)}):"
    return p.emit([start.type for start in starts], head, test, middle, body, "}")[0]


def branch(p, type):
    if len(p.scopes) == MOST_SCOPES:
        return None
    types, condition, sides = carried_types(p, type), p.value(Type("i1")), []
    for _ in range(2):
        with p.region() as side:
            yield_values(p, fill_region(p, types))
        sides.append(side)
    head = f"scf.if {condition} -> ({listed(types)}) {{"
    return offer_results(p, p.emit(types, head, sides[0], "} else {", sides[1], "}"), len(types))
