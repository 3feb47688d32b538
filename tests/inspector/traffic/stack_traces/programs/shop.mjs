await Promise.resolve(); JSON.parse("{");
