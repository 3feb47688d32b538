package com.example;

import java.util.logging.*;

public class Shop {
    static int priceOf(String fruit) {
        return Integer.parseInt(fruit);
    }

    static int price(String fruit) {
        try {
            return priceOf(fruit);
        } catch (RuntimeException error) {
            throw new IllegalStateException("the price is unknown\nask the shop", error);
        }
    }

    public static void main(String[] arguments) {
        if (arguments.length == 0) price("kiwi");
        try {
            priceOf("kiwi");
        } catch (RuntimeException error) {
            Logger.getGlobal().log(Level.SEVERE, "Tool failed", error);
        }
    }
}
