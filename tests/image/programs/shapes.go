package main

type square struct{ side int }

var sink int

//go:noinline
func (s *square) area() int {
	return s.side * s.side
}

func main() {
	for i := 0; i < 4; i++ {
		sink += (&square{i}).area()
	}
}
