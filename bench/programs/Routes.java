import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Random;

/** Shortest routes between towns, with the collections, strings and small objects of everyday Java. */
public class Routes {
    static final int TOWNS = 20000, ROADS = 5, SEARCHES = 30;

    record Leg(String town, int length) implements Comparable<Leg> {
        public int compareTo(Leg other) {
            return Integer.compare(length, other.length);
        }
    }

    static long totalDistance(Map<String, List<Leg>> roads, String home) {
        Map<String, Integer> settled = new HashMap<>();
        PriorityQueue<Leg> queue = new PriorityQueue<>(List.of(new Leg(home, 0)));
        long total = 0;
        for (Leg leg; (leg = queue.poll()) != null; ) {
            if (settled.putIfAbsent(leg.town, leg.length) != null) continue;
            total += leg.length;
            for (Leg road : roads.get(leg.town))
                if (!settled.containsKey(road.town)) queue.add(new Leg(road.town, leg.length + road.length));
        }
        return total;
    }

    public static void main(String[] arguments) {
        Random dice = new Random(1);
        Map<String, List<Leg>> roads = new HashMap<>();
        for (int town = 0; town < TOWNS; town++) {
            List<Leg> legs = new ArrayList<>();
            for (int road = 0; road < ROADS; road++)
                legs.add(new Leg("town " + dice.nextInt(TOWNS), 1 + dice.nextInt(100)));
            roads.put("town " + town, legs);
        }
        long total = 0;
        for (int search = 0; search < SEARCHES; search++) total += totalDistance(roads, "town " + search);
        System.out.println(total);
    }
}
