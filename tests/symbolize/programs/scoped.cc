/* Names with scopes, and two functions that a linker may fold. */
static volatile int sink;

#define KEPT __attribute__((noinline))

namespace net
{
struct Server {
    KEPT static void handle(int amount)
    {
        sink += amount;
    }
    KEPT static void handle(long amount)
    {
        sink -= amount;
    }
    KEPT static void reset()
    {
        sink = 1;
    }
    KEPT static void finish()
    {
        sink = 2;
    }
};
} // namespace net

namespace disk
{
KEPT void reset()
{
    sink = 3;
}
KEPT void step()
{
    sink = 5;
}
KEPT void count_read()
{
    sink += 77;
}
KEPT void count_written()
{
    sink += 77;
}
} // namespace disk

KEPT void finish()
{
    sink = 4;
}

int main(int count, char **)
{
    net::Server::handle(count);
    net::Server::handle(count + 1L);
    net::Server::reset();
    net::Server::finish();
    disk::reset();
    disk::step();
    finish();
    if (count > 5)
        disk::count_read();
    disk::count_written();
}
