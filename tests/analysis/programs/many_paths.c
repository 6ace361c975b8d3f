/* Every call is on a path of its own. */
enum { DEPTH = 17 };

static void right(int depth);

static void left(int depth)
{
    if (depth < DEPTH) {
        left(depth + 1);
        right(depth + 1);
    }
}

static void right(int depth)
{
    if (depth < DEPTH) {
        left(depth + 1);
        right(depth + 1);
    }
}

int main(void)
{
    left(1);
    right(1);
    return 0;
}
