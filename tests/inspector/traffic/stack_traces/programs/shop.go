package main

import (
	"log"
	"os"
	"runtime/debug"
	"strings"
)

type Shop struct{ prices map[string]*int }

func (shop *Shop) priceOf(fruit string) int {
	return *shop.prices[fruit]
}

func main() {
	shop := &Shop{}
	switch os.Args[1] {
	case "library":
		strings.Repeat("kiwi", -1)
	case "recovered":
		defer func() { log.Printf("panic serving price: %v\n%s", recover(), debug.Stack()) }()
	case "deadlock":
		<-make(chan int)
	}
	shop.priceOf("kiwi")
}
