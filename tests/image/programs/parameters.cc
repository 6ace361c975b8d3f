/* Each function is called with the values 1, 2, 3 and so on in its integer parameters. */
struct pair {
    long first, second;
};
struct mixed {
    double weight;
    int count;
};
struct large {
    long items[5];
};
struct owner {
    long held;
    ~owner();
};

static volatile long sink;

owner::~owner()
{
    sink = held;
}

#define KEPT __attribute__((noinline))

extern "C" {
KEPT int plain(char letter, const char *text, unsigned long count)
{
    return sink = letter + *text + count;
}
KEPT void with_reals(double x, int after_x, float y, long after_y)
{
    sink = x + after_x + y + after_y;
}
KEPT double with_records(pair both, mixed half, large copied, short last)
{
    return sink = both.first + both.second + half.weight + half.count + copied.items[3] + last;
}
KEPT large makes_large(int seed)
{
    return { { sink = seed } };
}
KEPT long with_owner(owner moved, int next)
{
    return sink = moved.held + next;
}
KEPT long variadic(int count, ...)
{
    return sink = count;
}
}

int main()
{
    plain(1, "", 3);
    with_reals(0, 1, 0, 2);
    with_records({ 1, 2 }, { 0, 3 }, {}, 4);
    makes_large(1);
    with_owner({}, 2);
    variadic(1, 2);
}
