/* One function, whose name the build chooses. */
int NAME(int (*callback)(int), int value)
{
    int result = callback(value);
    return result + callback(result);
}
