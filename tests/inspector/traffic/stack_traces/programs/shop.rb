require "json"
require "logger"
PRICES = { "apple" => 3 }

def price_of(fruit)
  PRICES.fetch(fruit)
end

def price(fruit)
  price_of(fruit)
rescue KeyError
  raise "the price is unknown\nask the shop"
end

case ARGV[0]
when "cause" then price("kiwi")
when "library" then JSON.parse("{")
when "typo" then PRICES.fetc("kiwi")
when "logged"
  begin
    price_of("kiwi")
  rescue => error
    Logger.new($stderr).error(error)
  end
end
